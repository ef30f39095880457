import {
  findBestPeer,
  sortByThroughput,
  findLarder,
  formatRatio,
  type Results,
  type ContenderResult,
  formatInteger,
  type WorkloadResult,
} from './results.ts';

const COLUMNS = 2;
const MARGIN = 24;
const PANEL_WIDTH = 540;
const LABEL_WIDTH = 270;
const BAR_WIDTH = 140;
const TITLE_HEIGHT = 48;
const ROW_HEIGHT = 19;

// The chart has its own background: an image follows the system's colour scheme, which the page around it may not.
const STYLE = `
  svg { --background: #ffffff; --text: #1f2328; --muted: #59636e; --larder: #0b6bcb; --peer: #9aa4af; }
  @media (prefers-color-scheme: dark) {
    svg { --background: #0d1117; --text: #e6edf3; --muted: #9ba5b0; --larder: #58a6ff; --peer: #5d6773; }
  }
  text { font: 12px system-ui, sans-serif; fill: var(--text); }
  .background { fill: var(--background); }
  .title { font-size: 15px; font-weight: 600; }
  .muted, .floor text, .unranked text { fill: var(--muted); }
  .larder text { font-weight: 600; }
  .larder rect { fill: var(--larder); }
  .peer rect, .baseline rect { fill: var(--peer); }
  .floor rect, .unranked rect { fill: none; stroke: var(--peer); }`;

/** One panel of bars for each workload, each on its own linear scale from zero. */
export function drawChart({ workloads, machine, versions, settings }: Results): string {
  const panels: string[] = [];
  let top = MARGIN;
  for (let first = 0; first < workloads.length; first += COLUMNS) {
    const row = workloads.slice(first, first + COLUMNS);
    panels.push(...row.map((workload, column) => drawPanel(workload, MARGIN + column * PANEL_WIDTH, top)));
    top +=
      TITLE_HEIGHT +
      ROW_HEIGHT * Math.max(...row.map(({ contenderResults }) => contenderResults.length)) +
      MARGIN;
  }

  const footnotes = [
    `Requests a second, median of ${settings.rounds} rounds. ` +
      'Hollow bars are not ranked: they send constant bytes or ignore writes.',
    `${machine}; Node.js ${versions.node}, Redis ${versions.redis}, PostgreSQL ${versions.postgres}`,
  ];
  const width = 2 * MARGIN + COLUMNS * PANEL_WIDTH;
  const height = top + footnotes.length * ROW_HEIGHT + MARGIN / 2;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" width="${width}" role="img">`,
    '<title>Requests a second for graphql-larder and its peers, by workload</title>',
    `<style>${STYLE}\n</style>`,
    `<rect class="background" width="${width}" height="${height}" rx="8"/>`,
    ...panels,
    ...footnotes.map((footnote, line) =>
      drawText(footnote, MARGIN, top + 8 + line * ROW_HEIGHT, 'class="muted"'),
    ),
    '</svg>\n',
  ].join('\n');
}

function drawPanel(
  { name, description, contenderResults }: WorkloadResult,
  left: number,
  top: number,
): string {
  const [larder, best] = [findLarder(contenderResults), findBestPeer(contenderResults)];
  const fastest = Math.max(...contenderResults.map((result) => result.requestsPerSecond));
  return [
    `<g transform="translate(${left} ${top})">`,
    drawText(
      larder && best ? `${name}: ${formatRatio(larder, best)} the best peer` : name,
      0,
      14,
      'class="title"',
    ),
    drawText(description, 0, 33, 'class="muted"'),
    ...sortByThroughput(contenderResults).map((result, row) =>
      drawBar(result, fastest, TITLE_HEIGHT + row * ROW_HEIGHT),
    ),
    '</g>',
  ].join('\n');
}

function drawBar(
  { label, role, requestsPerSecond, staleReads, requests }: ContenderResult,
  fastest: number,
  y: number,
): string {
  const length = Math.max(1, Math.round((BAR_WIDTH * requestsPerSecond) / fastest));
  const stale = staleReads > 0 ? `, ${Number(((100 * staleReads) / requests).toPrecision(2))}% stale` : '';
  return [
    `<g class="${role}">`,
    drawText(label, LABEL_WIDTH - 8, y + 11, 'text-anchor="end"'),
    `<rect x="${LABEL_WIDTH}" y="${y}" width="${length}" height="13" rx="2"/>`,
    drawText(formatInteger(requestsPerSecond) + stale, LABEL_WIDTH + length + 6, y + 11),
    '</g>',
  ].join('');
}

function drawText(content: string, x: number, y: number, attributes = ''): string {
  return `<text x="${x}" y="${y}" ${attributes}>${content.replaceAll('&', '&amp;').replaceAll('<', '&lt;')}</text>`;
}
