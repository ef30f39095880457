import { afterAll, beforeAll, test } from 'vitest';
import { FaultTestRun } from './harness/fault-test-run.ts';
import { FAULTS } from './harness/faults.ts';
import { LARDER, startProcesses } from './harness/processes.ts';
import type { HostProcess } from './harness/processes.ts';

// The short version of `npm run chaos`.
let processes: HostProcess[];
beforeAll(async () => {
  processes = await startProcesses(LARDER);
});
afterAll(() => Promise.all(processes.map((each) => each.kill())));

for (const fault of FAULTS) {
  test.concurrent(fault.name, { timeout: 120_000 }, async ({ expect }) => {
    const { stale, failed, violations } = await FaultTestRun.run(fault, processes, {
      readsPerPhase: 40,
      requestTimeoutMs: 20_000,
    });
    expect({ stale, failed, violations }).toEqual({ stale: [], failed: [], violations: [] });
  });
}
