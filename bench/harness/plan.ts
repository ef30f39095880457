import { getBaselineName, isLarder, serverContenders } from '../contenders/index.ts';
import { feedWorkloads } from '../workloads/feed.ts';
import { mainWorkloads } from '../workloads/main.ts';
import type { Workload } from '../workloads/types.ts';
import { wideWorkloads } from '../workloads/wide.ts';
import { getLoadSeconds } from './measure.ts';
import { type Options, selectNames } from './options.ts';

const START_UP = 'start-up';

/** The estimated time for starting a contender's processes, filling its cache and checking its responses. */
const SET_UP_SECONDS = 3;

const OPTIONAL_CONTENDERS = Object.entries(serverContenders).filter(
  ([, { extraWorkloads }]) => extraWorkloads,
);

export interface Plan {
  options: Options;
  workloads: Workload[];
  startUp: boolean;
}

/** Selects the workloads and contenders that `options` specifies. */
export function createPlan(options: Options): Plan {
  const suite = getSuite(options);
  const hasStartUp = options.app === 'shop' && (options.wide || options.workloads);
  const names = selectNames(
    [...suite.map(({ name }) => name), ...(hasStartUp ? [START_UP] : [])],
    options.workloads,
  );
  const selectedWorkloads = suite
    .filter(({ name }) => names.has(name))
    .map((workload) => ({ ...workload, contenders: getEligibleContenders(workload, options) }));

  const selectedContenders = selectNames(
    selectedWorkloads.flatMap(({ contenders }) => contenders),
    options.contenders,
  );
  return {
    options,
    workloads: selectedWorkloads
      .map((workload) => ({
        ...workload,
        contenders: workload.contenders
          .filter((name) => selectedContenders.has(name))
          .flatMap((name) => (options.baseline && isLarder(name) ? [name, getBaselineName(name)] : [name])),
      }))
      .filter((workload) => workload.contenders.length > 0),
    startUp: names.has(START_UP),
  };
}

function getSuite({ app, wide, workloads }: Options): Workload[] {
  if (app === 'feed') {
    if (wide) throw new Error('The wide workloads run on the shop only.');
    return feedWorkloads;
  }
  if (workloads) return [...mainWorkloads, ...wideWorkloads];
  return wide ? wideWorkloads : mainWorkloads;
}

function getEligibleContenders(
  { kind, name, contenders, closestPeers }: Workload,
  options: Options,
): string[] {
  const isSelectedByName = options.contenders !== undefined;
  const optionalContenders = OPTIONAL_CONTENDERS.filter(
    ([, { extraWorkloads }]) => kind === 'server' && (isSelectedByName || extraWorkloads!.includes(name)),
  );
  const all = [...new Set([...contenders, ...optionalContenders.map(([optionalName]) => optionalName)])];
  if (isSelectedByName || !options.short || !closestPeers) return all;
  return all.filter((contender) => isLarder(contender) || closestPeers.includes(contender));
}

export function formatPlans(plans: Plan[]): string {
  const lines = plans.flatMap(({ options, workloads, startUp }) => [
    `# ${options.out}`,
    ...workloads.map(
      ({ name, description, contenders }) => `${name}: ${description}\n  ${contenders.join(' ')}`,
    ),
    ...(startUp ? [`${START_UP}: a large schema, with and without graphql-larder`] : []),
    '',
  ]);
  return [
    ...lines,
    `On request, in any server workload: ${OPTIONAL_CONTENDERS.map(([name]) => name).join(' ')}`,
  ].join('\n');
}

export function formatDuration(plans: Plan[]): string {
  let loadSeconds = 0;
  let startCount = 0;
  for (const { options, workloads, startUp } of plans) {
    for (const workload of workloads) {
      loadSeconds += getLoadSeconds(workload, options);
      startCount += workload.contenders.length;
    }
    if (startUp) startCount += options.rounds;
  }
  const formatMinutes = (seconds: number): string => (seconds / 60).toFixed(1);
  return `Expect about ${formatMinutes(loadSeconds + startCount * SET_UP_SECONDS)} minutes, of which ${formatMinutes(loadSeconds)} are load of a fixed length.`;
}
