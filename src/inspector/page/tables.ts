import type { LoggedChange, MissSummary } from '../protocol.ts';
import { createHtml, renderMessage } from './dom.ts';
import { formatNumber, formatPercent, formatTime } from './format.ts';
import { KIND_LABELS, renderBadge } from './outcomes.ts';

type TableCells = readonly (Node | string)[];

export function renderMissesTable(summaries: readonly MissSummary[]): HTMLElement {
  if (summaries.length === 0) return createHtml('p', { class: 'empty' }, 'Nothing has missed yet.');
  return renderTable(
    'misses',
    ['Field or loader', 'Misses', 'Of its lookups', 'Why'],
    summaries.map(renderMissCells),
  );
}

export function renderChangesTable(changes: readonly LoggedChange[]): HTMLElement {
  if (changes.length === 0)
    return createHtml('p', { class: 'empty' }, 'No instance has logged a change yet.');
  return renderTable('changes', ['Seen', 'Log', 'What changed'], changes.map(renderChangeCells));
}

function renderMissCells({ name, kind, lookups, misses, live, reasons, uncached }: MissSummary): TableCells {
  const ratio = misses / Math.max(lookups, 1);
  return [
    createHtml(
      'span',
      {},
      createHtml('code', {}, name),
      ' ',
      createHtml('span', { class: 'aside' }, KIND_LABELS[kind]),
    ),
    formatNumber(misses),
    createHtml(
      'span',
      { class: 'share' },
      createHtml('progress', { value: ratio, 'aria-hidden': true }),
      formatPercent(ratio),
    ),
    createHtml(
      'ul',
      { class: 'reasons' },
      live > 0 && createHtml('li', {}, renderBadge('live', formatNumber(live))),
      uncached && createHtml('li', { class: 'uncached' }, renderMessage(`not cached: ${uncached}`)),
      ...reasons.map((reason) =>
        createHtml(
          'li',
          {},
          reason.text,
          createHtml('span', { class: 'aside' }, `\u00a0×${formatNumber(reason.count)}`),
        ),
      ),
    ),
  ];
}

function renderChangeCells({ seq, seenAt, tags, count: total }: LoggedChange): TableCells {
  if (seq === undefined) return [formatTime(seenAt), '–', 'Everything: the log was lost, and began again.'];
  const list = createHtml(
    'span',
    { class: 'wrap' },
    ...tags.map((tag) => createHtml('span', { class: 'tag' }, tag)),
    total > tags.length && `and ${formatNumber(total - tags.length)} more`,
    total === 0 && 'nothing',
  );
  return [formatTime(seenAt), `#${seq}`, list];
}

function renderTable(name: string, headings: readonly string[], rows: readonly TableCells[]): HTMLElement {
  return createHtml(
    'table',
    { class: name },
    createHtml(
      'thead',
      {},
      createHtml('tr', {}, ...headings.map((heading) => createHtml('th', { scope: 'col' }, heading))),
    ),
    createHtml(
      'tbody',
      {},
      ...rows.map((cells) => createHtml('tr', {}, ...cells.map((cell) => createHtml('td', {}, cell)))),
    ),
  );
}
