import type { InspectorState } from '../protocol.ts';
import { fetchState } from './api.ts';
import { CHARTS } from './chart-specs.ts';
import { Chart } from './chart.ts';
import { getElement, updateChildren } from './dom.ts';
import { applyDefaults } from './editor.ts';
import { formatBytes, formatCount, getErrorMessage } from './format.ts';
import { getHealthStatus } from './health.ts';
import type { HealthStatus } from './health.ts';
import { mountPurge } from './purge.ts';
import { renderChangesTable, renderMissesTable } from './tables.ts';
import { mountWorkbench } from './workbench.ts';

const POLL_INTERVAL_MS = 1000;

const charts = CHARTS.map((spec) => new Chart(spec));
let paused = false;
let latestPollId = 0;
let timer: number | undefined;
let drawnAt: number | undefined;

getElement('charts').append(...charts.map(({ element }) => element));
mountWorkbench(restartPolling);
mountPurge(restartPolling);
getElement('pause').addEventListener('click', togglePause);
document.addEventListener('visibilitychange', restartPolling);
restartPolling();

/** Restarts polling, or stops it if the page is paused or hidden. The response to an earlier poll is discarded. */
function restartPolling(): void {
  window.clearTimeout(timer);
  const pollId = ++latestPollId;
  if (paused || document.hidden) return;
  void fetchState()
    .then((state) => pollId === latestPollId && renderState(state))
    .catch(
      (error: unknown) =>
        pollId === latestPollId && markStale({ level: 'down', text: getErrorMessage(error) }),
    )
    .finally(() => {
      if (pollId === latestPollId) timer = window.setTimeout(restartPolling, POLL_INTERVAL_MS);
    });
}

function togglePause(): void {
  paused = !paused;
  updateChildren(getElement('pause'), paused ? 'Resume' : 'Pause');
  if (paused) markStale({ level: 'paused', text: 'Paused' });
  restartPolling();
}

function renderState(state: InspectorState): void {
  const { entries, bytes: size } = state.stats.memory;
  applyDefaults(state);
  for (const chart of charts) chart.update(state.seconds);
  updateChildren(getElement('misses'), renderMissesTable(state.missers));
  updateChildren(getElement('changes'), renderChangesTable(state.changes));
  updateChildren(
    getElement('facts'),
    `Process ${state.pid} · ${formatCount(entries, 'entry', 'entries')} in memory, ${formatBytes(size)}`,
  );
  renderHealth(getHealthStatus(state));
  document.body.classList.remove('frozen');
  drawnAt = Date.now();
}

/** Marks the displayed data as stale, and shows `health` as the reason. */
function markStale(health: HealthStatus): void {
  for (const chart of charts) chart.freeze(drawnAt);
  document.body.classList.add('frozen');
  renderHealth(health);
}

function renderHealth({ level, text }: HealthStatus): void {
  getElement('health').dataset.health = level;
  updateChildren(getElement('health'), text);
}
