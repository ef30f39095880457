import { mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { writeDocs } from '../report/docs.ts';
import type { Results } from '../report/results.ts';
import { saveResults } from '../report/save.ts';
import { formatBaselineComparison, formatStartUp, formatSummary, formatWorkload } from '../report/table.ts';
import { startDatabase } from './database.ts';
import { describeEnvironment } from './environment.ts';
import { runWorkload } from './measure.ts';
import type { Plan } from './plan.ts';
import { buildLibrary, copyBaseline, installPeers } from './prepare.ts';
import { withResources } from './resources.ts';
import { measureStartUp } from './start-up.ts';

export async function runPlans(plans: Plan[]): Promise<void> {
  // Installation and build errors surface before any measurement starts.
  installPeers();
  buildLibrary();
  const { baseline } = plans[0]!.options;
  if (baseline) copyBaseline(baseline);

  for (const plan of plans) await runPlan(plan);
  console.log(`Took ${(process.uptime() / 60).toFixed(1)} minutes.`);
}

async function runPlan({ options, workloads, startUp }: Plan): Promise<void> {
  const { app, rounds, seconds, warmup, out } = options;
  mkdirSync(dirname(out), { recursive: true });

  await withResources(async (register) => {
    const runContext = { app, databaseUrl: await startDatabase(register, app) };
    const results: Results = {
      date: new Date().toISOString().slice(0, 10),
      ...(await describeEnvironment(runContext)),
      app,
      settings: { rounds, seconds, warmup },
      workloads: [],
    };
    console.log(`\n## The ${app}, on Node.js ${results.versions.node}\n`);
    console.log(`${results.machine}. Medians of ${rounds} rounds of ${seconds} s.`);
    console.log('CPU, origin (SQL queries) and Redis (commands) are for one request.');

    for (const workload of workloads) {
      const result = await runWorkload(workload, runContext, options);
      console.log(`\n${formatWorkload(result)}`);
      results.workloads.push(result);
      // After each workload, so that a later failure does not lose it.
      saveResults(results, out);
    }
    if (workloads.length > 1) console.log(`\n${formatSummary(results.workloads)}`);
    if (options.baseline) console.log(`\n${formatBaselineComparison(results.workloads)}`);
    if (options['write-docs']) writeDocs(results);
    if (startUp) {
      results.startUp = await measureStartUp(rounds);
      console.log(`\n${formatStartUp(results.startUp)}`);
      saveResults(results, out);
    }
  });
  console.log(`\nWrote ${out}.json and ${out}.svg.`);
}
