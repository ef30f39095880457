import { YogaDriver } from '@graphql-yoga/nestjs';
import type { YogaDriverConfig } from '@graphql-yoga/nestjs';
import { ApolloDriver } from '@nestjs/apollo';
import { Module } from '@nestjs/common';
import type { ModuleMetadata } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  Args,
  Context,
  Extensions,
  Field,
  GraphQLModule,
  ID,
  Mutation,
  ObjectType,
  Parent,
  Query,
  ResolveField,
  Resolver,
  Subscription,
} from '@nestjs/graphql';
import { one, useLarder } from 'graphql-larder';
import type { LarderOptions, PluginOptions } from 'graphql-larder';
import { withLarderDriver } from 'graphql-larder/apollo';
import { ClsServiceManager } from 'nestjs-cls';
import { onTestFinished } from 'vitest';
import { createTable } from '../../graphql/deployment.ts';
import { createTestLarder } from '../../support/harness.ts';

@ObjectType()
class Product {
  @Field(() => ID) id!: string;
  @Field(() => String) name!: string;
}

@Resolver(() => Product)
class Products {
  @Query(() => Product)
  @Extensions({ directives: { cacheControl: { ttl: 60 } } })
  product(@Args('id', { type: () => ID }) id: string, @Context() context: any) {
    calls.push('product');
    return context.loaders.product.load(id);
  }

  @Query(() => String)
  @Extensions({ directives: { cacheControl: { ttl: 60 } } })
  requestId() {
    calls.push('requestId');
    return typeof getRequestId();
  }

  @Query(() => String, { nullable: true })
  @Extensions({ directives: { cacheControl: { ttl: 60 } } })
  userId() {
    calls.push('userId');
    return ClsServiceManager.getClsService().get('userId');
  }

  @Subscription(() => String, { resolve: () => 'unguarded' })
  secret() {}

  @ResolveField(() => String)
  @Extensions({ directives: { cacheControl: { ttl: 60 } } })
  blurb(@Parent() { name }: Product) {
    calls.push('blurb');
    return `About ${name}`;
  }

  @ResolveField(() => String, { nullable: true })
  seenBy(@Context('req') req: any) {
    calls.push('seenBy');
    return req.user?.name;
  }

  @ResolveField(() => String, { nullable: true })
  clsUser() {
    calls.push('clsUser');
    return ClsServiceManager.getClsService().get('user');
  }

  @Mutation(() => Product)
  @Extensions({ directives: { invalidates: {} } })
  rename(@Args('name', { type: () => String }) name: string, @Context('loaders') loaders: any) {
    return loaders.product.save({ id: 1, name });
  }
}

/** The resolvers and loads that have run for the latest request. */
const calls: string[] = [];

/** The nestjs-cls recipe of docs/frameworks.md. */
let isReadingRequestId = false;

function getRequestId() {
  isReadingRequestId = true;
  try {
    return ClsServiceManager.getClsService().getId();
  } finally {
    isReadingRequestId = false;
  }
}

export const ignoreStore = () => isReadingRequestId;

export interface Setup extends Pick<ModuleMetadata, 'imports' | 'providers'> {
  driver: 'Yoga' | 'Apollo';
  larder: LarderOptions;
  plugin?: PluginOptions<any>;
}

/** A NestJS app on Express. Its middleware looks up each request's token in `users`, and sets `req.user`. */
export async function startNest({ imports = [], providers = [], ...setup }: Setup) {
  const products = createTable({ id: 1, name: 'Tea' });
  const users = new Map([
    ['ada', { name: 'ada', role: 'admin' }],
    ['cy', { name: 'cy', role: 'admin' }],
    ['bo', { name: 'bo', role: 'guest' }],
  ]);
  const load = (ids: readonly unknown[]) => (calls.push('load'), products.selectIn('id', ids));
  const larder = createTestLarder({
    ...setup.larder,
    loaders: { product: one({ type: 'Product', ttl: 60, load, save: products.put }) },
  });

  @Module({
    imports: [
      ...imports,
      setup.driver === 'Apollo'
        ? GraphQLModule.forRoot({
            driver: withLarderDriver(ApolloDriver, larder, setup.plugin),
            autoSchemaFile: true,
          })
        : GraphQLModule.forRoot<YogaDriverConfig>({
            driver: YogaDriver,
            autoSchemaFile: true,
            maskedErrors: false,
            plugins: [useLarder(larder, setup.plugin)],
          }),
    ],
    providers: [Products, ...providers],
  })
  class AppModule {}

  const app = await NestFactory.create(AppModule, { logger: false, abortOnError: false });
  onTestFinished(() => app.close());
  app.use((req: any, _: unknown, next: () => void) => {
    req.user = users.get(req.headers.authorization);
    next();
  });
  await app.listen(0, '127.0.0.1');
  const url = `${await app.getUrl()}/graphql`;

  async function sendQuery(query: string, authorization?: string) {
    calls.length = 0;
    const response = await fetch(url, {
      method: 'POST',
      headers: { 'content-type': 'application/json', ...(authorization && { authorization }) },
      body: JSON.stringify({ query }),
    });
    const { data, errors } = await response.json();
    return { data, error: errors?.[0].message, calls: calls.toSorted() };
  }

  return { sendQuery, users, larder };
}
