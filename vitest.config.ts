import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { defineConfig } from 'vitest/config';
import type { Plugin, TestProjectInlineConfiguration } from 'vitest/config';
import { parseCLI } from 'vitest/node';
import { ENTRIES } from './scripts/entries.ts';

const BROWSER_TESTS = 'test/browser/**/*.test.ts';

/** These start clusters, databases or other processes, or wait out failures. `npm run test:quick` omits them. */
const SLOW_TESTS = [
  'test/{cli,compatibility,example,faults,freshness,http,integrations,postgres,previous,stacks,store,write-behind}/**',
  'test/cache/memory-bound.test.ts',
  'test/graphql/oracle/**',
  'test/loaders/types.test.ts',
];

/** What every server promises. These run on Yoga with all the rest, and again on Apollo Server. */
const CONTRACT_TESTS = [
  'test/graphql/**/*.test.ts',
  'test/stacks/federation.test.ts',
  '!test/graphql/cost/**',
];
const APOLLO_TESTS = 'test/apollo/**/*.test.ts';

/** The tests that depend most on the version of a peer. `npm run test:previous` runs them on the previous versions. */
const CORE_CONTRACT_TESTS = [
  'test/graphql/{executor,messages,mutations,policies,private}.test.ts',
  'test/graphql/oracle/*.test.ts',
];
const YOGA_AND_REDIS_TESTS = ['test/yoga/*.test.ts', 'test/store/{cluster,contract,epochs}.test.ts'];

/** Packages with their own lock files, for libraries that cannot be installed beside the root's. */
const PREVIOUS_PACKAGE = 'test/previous';
const NEST_PACKAGE = 'test/stacks/nest';

/** Vitest does not pass `--exclude` on to projects. */
const excluded =
  parseCLI(['vitest', ...process.argv.slice(2)], { allowUnknownOptions: true }).options.exclude ?? [];

export default defineConfig(({ mode }) => ({
  test: {
    projects: listProjects(mode).map((options) => createProject(mode, options)),
    globalSetup: 'test/support/servers/global-setup.ts',
    // The default leaves a core idle, which is half of a small machine.
    maxWorkers: Math.min(availableParallelism(), 4),
  },
}));

interface ProjectOptions {
  name: string;
  include: string[];
  /** The server that test/support/harness.ts creates. */
  server?: 'yoga' | 'apollo';
  /** A package whose `devDependencies` replace the root's, also in src/ and in the harness. */
  packageDirectory?: string;
}

function listProjects(mode: string): ProjectOptions[] {
  // The tests in test/browser need Chromium, so they run separately: `npm run test:browser`.
  if (mode === 'chromium') return [{ name: 'yoga', include: [BROWSER_TESTS] }];
  if (mode === 'previous') {
    const packageDirectory = PREVIOUS_PACKAGE;
    return [
      { name: 'yoga-5', packageDirectory, include: [...CORE_CONTRACT_TESTS, ...YOGA_AND_REDIS_TESTS] },
      {
        name: 'apollo-5',
        packageDirectory,
        server: 'apollo',
        include: [...CORE_CONTRACT_TESTS, APOLLO_TESTS],
      },
    ];
  }
  const otherProjects = [BROWSER_TESTS, APOLLO_TESTS, `${PREVIOUS_PACKAGE}/**`, `${NEST_PACKAGE}/**`];
  return [
    { name: 'yoga', include: ['test/**/*.test.ts', ...otherProjects.map((glob) => `!${glob}`)] },
    {
      name: 'apollo',
      server: 'apollo',
      include: mode === 'quick' ? [APOLLO_TESTS] : [...CONTRACT_TESTS, APOLLO_TESTS],
    },
    { name: 'previous', packageDirectory: PREVIOUS_PACKAGE, include: [`${PREVIOUS_PACKAGE}/**/*.test.ts`] },
    {
      name: 'previous-apollo',
      packageDirectory: PREVIOUS_PACKAGE,
      server: 'apollo',
      include: [`${PREVIOUS_PACKAGE}/guards.test.ts`],
    },
    { name: 'nest', packageDirectory: NEST_PACKAGE, include: [`${NEST_PACKAGE}/**/*.test.ts`] },
  ];
}

function createProject(
  mode: string,
  { name, include, server = 'yoga', packageDirectory }: ProjectOptions,
): TestProjectInlineConfiguration {
  const manifestPath = join(import.meta.dirname, packageDirectory ?? '', 'package.json');
  return {
    plugins: packageDirectory ? [resolveFromPackage(manifestPath)] : [],
    resolve: {
      alias: [
        // Vite and Node would select different builds of graphql, and each build rejects the other's types.
        { find: /^graphql$/, replacement: createRequire(manifestPath).resolve('graphql') },
        ...ENTRIES.map(({ specifier, source }) => ({
          find: new RegExp(`^${specifier}$`),
          replacement: source,
        })),
      ],
    },
    test: {
      name,
      env: { LARDER_TEST_SERVER: server },
      include,
      exclude: ['**/node_modules/**', ...excluded, ...(mode === 'quick' ? SLOW_TESTS : [])],
      // The quick run loads the sources once for each worker, not once for each file.
      isolate: mode !== 'quick',
      // Tests and hooks start real servers, and a cluster takes seconds to form.
      testTimeout: 30_000,
      hookTimeout: 60_000,
    },
  };
}

/** Resolves every import of a library that `manifestPath` lists from that package, whichever file imports it. */
function resolveFromPackage(manifestPath: string): Plugin {
  const libraries = Object.keys(createRequire(manifestPath)(manifestPath).devDependencies);
  return {
    name: 'resolve-from-package',
    enforce: 'pre',
    resolveId(specifier, _importer, options) {
      const isListed = libraries.some((library) => `${specifier}/`.startsWith(`${library}/`));
      return isListed ? this.resolve(specifier, manifestPath, options) : null;
    },
  };
}
