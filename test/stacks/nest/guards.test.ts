import { YogaDriver } from '@graphql-yoga/nestjs';
import { ApolloDriver } from '@nestjs/apollo';
import { Inject, Module, UseGuards } from '@nestjs/common';
import type { ExecutionContext } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Context, GqlExecutionContext, GraphQLModule, Query, Resolver } from '@nestjs/graphql';
import { larderTypeDefs, useLarder } from 'graphql-larder';
import { withLarderDriver } from 'graphql-larder/apollo';
import { describe, onTestFinished } from 'vitest';
import { defineGuardTests, TYPE_DEFS } from '../../graphql/guard-scenario.ts';
import type { Backend } from '../../graphql/guard-scenario.ts';

class MemberGuard {
  @Inject('backend') backend!: Backend;

  canActivate(context: ExecutionContext) {
    return this.backend.isMember(GqlExecutionContext.create(context).getContext().req.headers.user);
  }
}

@Resolver()
class ProjectResolver {
  @Inject('backend') backend!: Backend;

  @Query('project')
  @UseGuards(MemberGuard)
  getProject(@Context('req') req: any) {
    return this.backend.getProject(req.headers.user);
  }
}

describe.for(['Yoga', 'Apollo'] as const)('a NestJS guard on the %s driver', (driver) => {
  defineGuardTests(async (backend, larder) => {
    const driverOptions =
      driver === 'Yoga'
        ? { driver: YogaDriver, maskedErrors: false, plugins: larder ? [useLarder(larder)] : [] }
        : { driver: larder ? withLarderDriver(ApolloDriver, larder) : ApolloDriver };

    @Module({
      imports: [
        GraphQLModule.forRoot<any>({
          ...driverOptions,
          typeDefs: larder ? larderTypeDefs + TYPE_DEFS : TYPE_DEFS.replaceAll('@cacheControl(ttl: 60)', ''),
          resolvers: { Project: backend.Project, Issue: backend.Issue },
          context: ({ req }: any) => ({ req, viewer: { id: req.headers.user } }),
        }),
      ],
      providers: [ProjectResolver, { provide: 'backend', useValue: backend }],
    })
    class AppModule {}

    const app = await NestFactory.create(AppModule, { logger: false, abortOnError: false });
    onTestFinished(() => app.close());
    await app.listen(0, '127.0.0.1');
    const url = `${await app.getUrl()}/graphql`;
    return {
      async sendQuery(query, { user }) {
        const headers = { 'content-type': 'application/json', ...(user && { user }) };
        return (await fetch(url, { method: 'POST', headers, body: JSON.stringify({ query }) })).json();
      },
    };
  });
});
