import type { CallHandler, ExecutionContext } from '@nestjs/common';
import { APP_GUARD, APP_INTERCEPTOR } from '@nestjs/core';
import { GqlExecutionContext } from '@nestjs/graphql';
import { ClsModule } from 'nestjs-cls';
import { map } from 'rxjs';
import { describe, expect, test } from 'vitest';
import { simulateIo, setUpRedis } from '../../support/harness.ts';
import { ignoreStore, startNest } from './app.ts';
import type { Setup } from './app.ts';

const redis = setUpRedis();

const PAGE = '{ product(id: 1) { name blurb } }';
const TEA = { product: { name: 'Tea', blurb: 'About Tea' } };
const DENIED = { data: null, error: 'Forbidden resource', calls: [] };

const getRequest = (context: ExecutionContext) => GqlExecutionContext.create(context).getContext().req;
const createGuard = (isAllowed: (req: any) => unknown) => ({
  provide: APP_GUARD,
  useValue: { canActivate: (context: ExecutionContext) => isAllowed(getRequest(context)) },
});
const createInterceptor = (edit: (value: any, context: ExecutionContext) => unknown) => ({
  provide: APP_INTERCEPTOR,
  useValue: {
    intercept: (context: ExecutionContext, next: CallHandler) =>
      next.handle().pipe(map((value) => edit(value, context))),
  },
});

test('the Apollo driver still rejects a subscription over HTTP, which would skip its guards', async () => {
  const { sendQuery } = await startNest({ driver: 'Apollo', larder: redis.createOptions() });
  expect((await sendQuery('subscription { secret }')).error).toMatch(/not supported over HTTP/);
});

describe.for(['Yoga', 'Apollo'] as const)('on the %s driver', (driver) => {
  const startApp = (setup: Partial<Setup> = {}) =>
    startNest({ ...setup, driver, larder: { ...redis.createOptions(), ...setup.larder } });

  test('a resolver with @Context() is cached, and a mutation invalidates it', async () => {
    const { sendQuery, larder } = await startApp();
    await sendQuery(PAGE);
    expect(await sendQuery(PAGE)).toEqual({ data: TEA, calls: [] });
    await sendQuery('mutation { rename(name: "Mate") { id } }');
    expect((await sendQuery(PAGE)).data).toEqual({ product: { name: 'Mate', blurb: 'About Mate' } });
    expect(larder.warnings).toEqual([]);
  });

  test("a field with @Context('req') runs for each request, inside a cached page", async () => {
    const { sendQuery } = await startApp();
    const query = '{ product(id: 1) { blurb seenBy } }';
    await sendQuery(query, 'ada');
    await sendQuery(query, 'ada');
    expect(await sendQuery(query, 'bo')).toEqual({
      data: { product: { blurb: 'About Tea', seenBy: 'bo' } },
      calls: ['seenBy'],
    });
  });

  describe('a global guard that reads `req`', () => {
    const isAdmin = (req: any) => req.user?.role === 'admin';
    const vary = { role: ({ req }: any) => req.user?.role };

    test.for([
      ['at once', isAdmin],
      ['after a wait', async (req: any) => (await simulateIo(), isAdmin(req))],
    ] as const)('and decides %s hits under `vary`, and still denies', async ([, isAllowed]) => {
      const { sendQuery, users } = await startApp({ providers: [createGuard(isAllowed)], plugin: { vary } });
      await sendQuery(PAGE, 'ada');
      expect(await sendQuery(PAGE, 'cy')).toEqual({ data: TEA, calls: [] });
      for (const token of ['bo', 'forged', undefined, 'bo'])
        expect(await sendQuery(PAGE, token)).toEqual(DENIED);

      users.delete('ada');
      expect(await sendQuery(PAGE, 'ada')).toEqual(DENIED);
      expect(await sendQuery(PAGE, 'cy')).toEqual({ data: TEA, calls: [] });
    });

    test('and reads more than `vary` names runs for each request', async () => {
      const providers = [createGuard((req) => isAdmin(req) && req.user.name !== 'cy')];
      const { sendQuery } = await startApp({ providers, plugin: { vary } });
      await sendQuery(PAGE, 'ada');
      expect((await sendQuery(PAGE, 'ada')).data).toEqual(TEA);
      expect(await sendQuery(PAGE, 'cy')).toEqual(DENIED);
    });

    test('and checks the token itself runs for each request, above cached rows and fields', async () => {
      const valid = new Set(['secret']);
      const verifyToken = async (req: any) => {
        req.account = (await simulateIo(valid.has(req.headers.authorization))) && { id: 1 };
        return Boolean(req.account);
      };
      const { sendQuery } = await startApp({ providers: [createGuard(verifyToken)] });
      await sendQuery(PAGE, 'secret');
      await sendQuery(PAGE, 'secret');
      expect(await sendQuery(PAGE, 'secret')).toEqual({ data: TEA, calls: ['product'] });
      expect(await sendQuery(PAGE, 'forged')).toEqual(DENIED);
      valid.clear();
      expect(await sendQuery(PAGE, 'secret')).toEqual(DENIED);
    });
  });

  describe('a global interceptor', () => {
    test('has its result cached', async () => {
      const { sendQuery } = await startApp({
        providers: [createInterceptor((row) => ({ ...row, name: 'TEA' }))],
      });
      await sendQuery(PAGE);
      expect(await sendQuery(PAGE)).toEqual({
        data: { product: { name: 'TEA', blurb: 'About TEA' } },
        calls: [],
      });
    });

    test('that reads `req` runs for each request', async () => {
      const addUserName = (row: any, context: ExecutionContext) => ({
        ...row,
        name: getRequest(context).user.name,
      });
      const { sendQuery } = await startApp({ providers: [createInterceptor(addUserName)] });
      for (const name of ['ada', 'bo', 'ada', 'bo']) {
        expect((await sendQuery(PAGE, name)).data).toEqual({ product: { name, blurb: `About ${name}` } });
      }
    });
  });

  describe('nestjs-cls', () => {
    const query = '{ product(id: 1) { blurb clsUser } }';
    const setUserFromRequest = (cls: any, req: any) => cls.set('user', req.user.name);
    const setUserFromContext = (cls: any, context: ExecutionContext) =>
      setUserFromRequest(cls, getRequest(context));

    test.for([
      ['middleware', { middleware: { mount: true, setup: setUserFromRequest } }],
      ['guard', { guard: { mount: true, setup: setUserFromContext } }],
      ['interceptor', { interceptor: { mount: true, setup: setUserFromContext } }],
    ] as const)("mounted as %s never shows one user another's store", async ([mountPoint, options]) => {
      const { sendQuery } = await startApp({ imports: [ClsModule.forRoot(options)] });
      for (const user of ['ada', 'bo', 'ada', 'bo']) {
        // The other two cover only the root resolver for certain, with or without a cache.
        const allowed = mountPoint === 'middleware' ? [user] : [user, null];
        expect(allowed).toContain((await sendQuery(query, user)).data.product.clsUser);
      }
    });

    test('mounted as middleware makes only the fields that read it uncacheable', async () => {
      const { sendQuery } = await startApp({
        imports: [ClsModule.forRoot({ middleware: { mount: true, setup: setUserFromRequest } })],
      });
      await sendQuery(query, 'ada');
      await sendQuery(query, 'ada');
      expect((await sendQuery(query, 'bo')).calls).toEqual(['clsUser']);
    });

    test("exempts the recipe's read of the request id, and not a `userId` that only some requests have", async () => {
      const setup = (cls: any, req: any) => req.user && cls.set('userId', req.user.name);
      const { sendQuery } = await startApp({
        imports: [ClsModule.forRoot({ middleware: { mount: true, generateId: true, setup } })],
        larder: { ignoreStore },
      });
      await sendQuery('{ requestId }');
      expect(await sendQuery('{ requestId }', 'ada')).toEqual({ data: { requestId: 'string' }, calls: [] });
      for (const user of [undefined, 'ada', 'bo', undefined, 'ada']) {
        expect(await sendQuery('{ userId }', user)).toEqual({
          data: { userId: user ?? null },
          calls: ['userId'],
        });
      }
    });
  });
});
