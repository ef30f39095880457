import { execFile } from 'node:child_process';
import { mkdir, mkdtempDisposable, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { RESOLVE_SOURCES } from '../support/node-options.ts';
import { BLOG_TYPE_DEFS, createBlog, setUpDeployments } from './deployment.ts';

const deploy = setUpDeployments();

function openLikes() {
  const database = new DatabaseSync(':memory:');
  onTestFinished(() => database.close());
  database.exec('create table likes (id integer primary key)');
  return {
    countLikes: () => database.prepare('select id from likes').all().length,
    addLike: () => ({ id: database.prepare('insert into likes default values').run().lastInsertRowid }),
  };
}

test.for<[string, (read: () => number) => unknown]>([
  ['synchronously', (read) => read()],
  ['through promises that settle within one turn', (read) => Promise.resolve().then(read)],
])('a resolver that reads node:sqlite %s is not stale after a declared mutation', async ([, callDriver]) => {
  const { countLikes, addLike } = openLikes();
  const app = deploy({
    ...createBlog(),
    typeDefs: `${BLOG_TYPE_DEFS}
      extend type Post { likeCount: Int }
      type Like { id: ID! }
      type Query { post: Post @cacheControl(ttl: 600) }
      type Mutation { like: Like @invalidates }`,
    resolvers: {
      Query: { post: (_, __, { loaders }) => loaders.post.load(11) },
      Post: { likeCount: () => callDriver(countLikes) },
      Mutation: { like: addLike },
    },
  });
  const query = '{ post { likeCount } }';
  expect(await app.expectSameForAllUsers(query)).not.toContain('Query.post');
  await app.sendQuery('mutation { like { id } }');
  expect((await app.expectSameAsUncached(query)).data).toEqual({ post: { likeCount: 1 } });
});

test('under defaultTtl, a child of a live parent is rendered once it has run SQL', async () => {
  const { countLikes } = openLikes();
  const app = deploy({
    plugin: { defaultTtl: 600 },
    typeDefs: 'type Page { likeCount: Int } type Query { page: Page @cacheControl(ttl: 0) }',
    resolvers: { Query: { page: () => ({}) }, Page: { likeCount: countLikes } },
  });
  expect(await app.expectSameForAllUsers('{ page { likeCount } }')).toEqual(['Query.page']);
});

// A loaded driver affects every larder in its process.
test('a resolver that reads better-sqlite3 is not stale after a declared mutation', async () => {
  await using directory = await mkdtempDisposable(join(tmpdir(), 'larder-driver-'));
  const packageDirectory = join(directory.path, 'node_modules/better-sqlite3');
  await mkdir(packageDirectory, { recursive: true });
  const driverPath = join(packageDirectory, 'index.js');
  await writeFile(driverPath, 'module.exports = { likes: [] };');
  const program = `
    import driver from ${JSON.stringify(driverPath)};
    import { createLarder, larderTypeDefs, one, useLarder } from 'graphql-larder';
    import { createSchema, createYoga } from 'graphql-yoga';

    const larder = createLarder({ loaders: { post: one({ type: 'Post', ttl: 600, load: () => [{ id: 1 }] }) } });
    const typeDefs = \`
      type Post { id: ID!, likeCount: Int }
      type Like { id: ID! }
      type Query { post: Post @cacheControl(ttl: 600) }
      type Mutation { like: Like @invalidates }\`;
    let readCount = 0;
    const resolvers = {
      Query: { post: (_, __, { loaders }) => loaders.post.load(1) },
      Post: { likeCount: () => (readCount++, driver.likes.length) },
      Mutation: { like: () => ({ id: driver.likes.push({}) }) },
    };
    const schema = createSchema({ typeDefs: [larderTypeDefs, typeDefs], resolvers });
    const yoga = createYoga({ schema, plugins: [useLarder(larder)], logging: false });
    const page = '{ post { likeCount } }';
    let body;
    for (const query of [page, page, 'mutation { like { id } }', page]) {
      const init = { method: 'POST', body: new URLSearchParams({ query }) };
      body = await (await yoga.fetch('http://localhost/graphql', init)).json();
    }
    console.log(JSON.stringify({ ...body, readCount }));
    await larder.close();`;
  const { stdout } = await promisify(execFile)(process.execPath, [
    RESOLVE_SOURCES,
    '--input-type=module',
    '--eval',
    program,
  ]);
  expect(JSON.parse(stdout)).toEqual({ data: { post: { likeCount: 1 } }, readCount: 2 });
});
