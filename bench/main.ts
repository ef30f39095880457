import { parseRuns, USAGE } from './harness/options.ts';
import { formatDuration, formatPlans, createPlan, type Plan } from './harness/plan.ts';
import { runPlans } from './harness/run.ts';

let plans: Plan[];
try {
  plans = parseRuns(process.argv.slice(2)).map(createPlan);
} catch (error) {
  console.error(`${(error as Error).message}\n\n${USAGE}`);
  process.exit(2);
}

const { help, list } = plans[0]!.options;
if (help) {
  console.log(USAGE);
} else if (list) {
  console.log(`${formatPlans(plans)}\n${formatDuration(plans)}`);
} else {
  console.log(formatDuration(plans));
  await runPlans(plans);
}
