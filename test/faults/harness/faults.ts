import { CRASH_FAULTS } from './crashes.ts';
import { DATA_LOSS_FAULTS } from './data-loss.ts';
import type { Fault } from './fault-test-run.ts';
import { IDLE_FAULTS } from './idle-instances.ts';
import { OUTAGE_FAULTS } from './outages.ts';
import { TOPOLOGY_FAULTS } from './topologies.ts';

export const FAULTS: readonly Fault[] = [
  ...OUTAGE_FAULTS,
  ...IDLE_FAULTS,
  ...DATA_LOSS_FAULTS,
  ...CRASH_FAULTS,
  ...TOPOLOGY_FAULTS,
];
