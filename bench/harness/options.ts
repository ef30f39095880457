import { parseArgs } from 'node:util';
import type { AppName } from '../apps/types.ts';

export const USAGE = `Usage: npm run bench -- [options]
       npm run bench:wide -- [options]

What to run (the shop's main workloads, with all their contenders)
  -w, --workloads a,b    only these, main or wide; "loaders*" matches by prefix
  -c, --contenders a,b   only these; "yoga*" matches by prefix
      --short            only graphql-larder and the peers that come closest in each workload
      --app NAME         shop or feed
      --baseline PATH    also run each graphql-larder contender on the build in that checkout, and compare the two

Presets, which other options override
      --quick            for tuning: --short, brief rounds and a profile of graphql-larder; needs -w
      --headline         the shop's headline workloads, main and wide, with --short
      --publish          --headline, then the feed with --short

How to run it
  -r, --rounds N         timed rounds for each contender (5)
  -s, --seconds N        length of a round (1)
      --warmup N         seconds of untimed load, after the cache is filled (3)
      --profile          add a round under the CPU profiler, and list each contender's top functions
      --out PATH         write PATH.json and PATH.svg (in .cache/bench/, named after the run)
      --write-docs       replace the app's tables in docs/benchmark.md and README.md with this run's
      --list             list the workloads, their contenders and how long they will take
  -h, --help`;

const FLAGS = {
  workloads: { type: 'string', short: 'w' },
  contenders: { type: 'string', short: 'c' },
  short: { type: 'boolean' },
  app: { type: 'string' },
  baseline: { type: 'string' },
  wide: { type: 'boolean' },
  quick: { type: 'boolean' },
  headline: { type: 'boolean' },
  publish: { type: 'boolean' },
  rounds: { type: 'string', short: 'r' },
  seconds: { type: 'string', short: 's' },
  warmup: { type: 'string' },
  profile: { type: 'boolean' },
  out: { type: 'string' },
  'write-docs': { type: 'boolean' },
  list: { type: 'boolean' },
  help: { type: 'boolean', short: 'h' },
} as const;

type Flags = ReturnType<typeof parseArgs<{ options: typeof FLAGS }>>['values'];

const DEFAULTS = { app: 'shop', rounds: '5', seconds: '1', warmup: '3' };
const QUICK: Flags = { short: true, rounds: '3', seconds: '0.6', warmup: '2' };
const HEADLINE: Flags = {
  short: true,
  workloads: 'page,personal*,guarded*,mixed,small,cold,loaders-100,write-heavy,mutations,undeclared',
};
const PUBLISHED: Flags[] = [{ headline: true }, { app: 'feed', short: true }];

export interface Options extends Omit<Flags, keyof typeof DEFAULTS> {
  app: AppName;
  rounds: number;
  seconds: number;
  warmup: number;
  out: string;
}

/** The options of each run that `args` specifies. Only `--publish` specifies several. */
export function parseRuns(args: string[]): Options[] {
  const { values } = parseArgs({ args, options: FLAGS });
  if (!values.publish) return [resolveOptions(values)];
  const conflictingFlag = (['workloads', 'app', 'wide', 'out'] as const).find((name) => name in values);
  if (conflictingFlag)
    throw new Error(`--publish starts several runs, so it cannot be combined with --${conflictingFlag}.`);
  return PUBLISHED.map((run) => resolveOptions({ ...run, ...values }));
}

function resolveOptions(explicitFlags: Flags): Options {
  const flags = {
    ...DEFAULTS,
    ...(explicitFlags.headline && HEADLINE),
    ...(explicitFlags.quick && QUICK),
    ...explicitFlags,
  };
  const { app } = flags;
  if (app !== 'shop' && app !== 'feed') throw new Error(`--app must be shop or feed; received "${app}".`);
  if (flags.quick && !flags.workloads)
    throw new Error('--quick requires --workloads, as in --quick -w cold.');
  return {
    ...flags,
    app,
    rounds: Math.ceil(parsePositiveNumber('rounds', flags.rounds)),
    seconds: parsePositiveNumber('seconds', flags.seconds),
    warmup: parsePositiveNumber('warmup', flags.warmup),
    out: flags.out ?? `.cache/bench/${getRunName(flags)}`,
  };
}

/** Such as `main`, `headline` or `feed-quick`. */
function getRunName(flags: Flags): string {
  const preset = (['quick', 'headline', 'wide'] as const).find((name) => flags[name]);
  return [flags.app === 'feed' && 'feed', preset].filter(Boolean).join('-') || 'main';
}

/** The names that a comma-separated list of `patterns` matches, or all of them if it is undefined. */
export function selectNames(names: string[], patterns: string | undefined): Set<string> {
  const findMatches = (pattern: string): string[] => {
    const matches = names.filter((name) =>
      pattern.endsWith('*') ? name.startsWith(pattern.slice(0, -1)) : name === pattern,
    );
    if (matches.length > 0) return matches;
    throw new Error(
      `No workload or contender matches "${pattern}". Expected one of: ${[...new Set(names)].join(', ')}.`,
    );
  };
  return new Set(patterns?.split(',').flatMap(findMatches) ?? names);
}

function parsePositiveNumber(name: string, text: string): number {
  const value = Number(text);
  if (value > 0 && Number.isFinite(value)) return value;
  throw new Error(`--${name} must be a positive number; received "${text}".`);
}
