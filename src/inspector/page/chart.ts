import { WINDOW_SECONDS } from '../protocol.ts';
import type { TimelineBucket } from '../protocol.ts';
import { createHtml, createSvg, updateChildren } from './dom.ts';
import { formatTime } from './format.ts';

const WIDTH = WINDOW_SECONDS - 1;
const HEIGHT = 100;

export interface ChartSeries {
  readonly name: string;
  /** Returning undefined leaves a gap in the line. `bucket` is undefined for a second without activity. */
  readonly getValue: (bucket: TimelineBucket | undefined) => number | undefined;
  /** Reduces `buckets`, oldest first, to one value. */
  readonly aggregate: (buckets: readonly TimelineBucket[]) => number | undefined;
}

export interface ChartSpec {
  readonly title: string;
  /** Describes the period that `aggregate` covers. */
  readonly caption: string;
  /** The second series is drawn dotted, and the third dashed. */
  readonly series: readonly ChartSeries[];
  readonly format: (value: number) => string;
  /** The maximum of the y axis, if it is fixed. */
  readonly fixedMax?: number;
  /** The lower bound on that maximum, if it is not fixed. */
  readonly minScale?: number;
}

/** A line chart of the last two minutes. Hovering over a second shows its values. */
export class Chart {
  readonly element: HTMLElement;

  readonly #spec: ChartSpec;
  readonly #caption = createHtml('p', { class: 'aside' });
  readonly #figures = createHtml('p', { class: 'figures' });
  readonly #scale = createHtml('span', { class: 'scale' });
  readonly #axis = createHtml('p', { class: 'axis' });
  readonly #plot = createSvg('svg', {
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    preserveAspectRatio: 'none',
    role: 'img',
  });
  #buckets: readonly TimelineBucket[] = [];
  #hoveredAge: number | undefined;
  /** The time of the last update, if updates have stopped. */
  #frozenAt: number | undefined;

  constructor(spec: ChartSpec) {
    this.#spec = spec;
    this.element = createHtml(
      'section',
      { class: 'card chart', 'aria-label': spec.title },
      createHtml('header', {}, createHtml('h2', {}, spec.title), this.#caption),
      this.#figures,
      createHtml('div', { class: 'plot' }, this.#plot, this.#scale),
      this.#axis,
    );
    this.#plot.addEventListener('pointermove', ({ clientX }) => {
      const { right, width } = this.#plot.getBoundingClientRect();
      this.#hoveredAge = Math.round(((right - clientX) / width) * WIDTH);
      this.#draw();
    });
    this.#plot.addEventListener('pointerleave', () => {
      this.#hoveredAge = undefined;
      this.#draw();
    });
    this.#draw();
  }

  update(buckets: readonly TimelineBucket[]): void {
    this.#buckets = buckets;
    this.#frozenAt = undefined;
    this.#draw();
  }

  /** Labels the data as ending at `time`, until the next update. */
  freeze(time: number | undefined): void {
    this.#frozenAt = time;
    this.#draw();
  }

  #draw(): void {
    this.#drawFigures();
    this.#drawLines();
    const frozenAt = this.#frozenAt;
    const ends = frozenAt
      ? [frozenAt - WINDOW_SECONDS * 1000, frozenAt].map(formatTime)
      : ['2 min ago', 'now'];
    updateChildren(this.#axis, ...ends.map((end) => createHtml('span', {}, end)));
  }

  #drawFigures(): void {
    const { series, format } = this.#spec;
    const hoveredAge = this.#hoveredAge;
    const buckets = this.#buckets.filter(({ ago }) => hoveredAge === undefined || ago === hoveredAge);
    const figures = series.map(({ name, aggregate }, index) => {
      const value = aggregate(buckets);
      return createHtml(
        'span',
        { class: `series-${index}` },
        createHtml('strong', {}, value === undefined ? '–' : format(value)),
        createHtml('span', { class: 'name' }, ` ${name}`),
      );
    });
    updateChildren(this.#figures, ...figures);
    updateChildren(this.#caption, this.#formatPeriod());
  }

  #formatPeriod(): string {
    const [hoveredAge, frozenAt] = [this.#hoveredAge, this.#frozenAt];
    if (hoveredAge === undefined) return frozenAt ? `as of ${formatTime(frozenAt)}` : this.#spec.caption;
    return frozenAt ? formatTime(frozenAt - hoveredAge * 1000) : `${hoveredAge} s ago`;
  }

  #drawLines(): void {
    const { series, format, title, minScale = 0 } = this.#spec;
    const byAge = new Map(this.#buckets.map((bucket) => [bucket.ago, bucket]));
    const lines = series.map(({ getValue }) =>
      Array.from({ length: WINDOW_SECONDS }, (_, x) => getValue(byAge.get(WIDTH - x))),
    );
    const peak = Math.max(...lines.flat().map((value) => value ?? 0));
    const scaleMax = this.#spec.fixedMax ?? roundUpScale(Math.max(peak, minScale));
    const cursor = this.#hoveredAge === undefined ? '' : `M${WIDTH - this.#hoveredAge} 0V${HEIGHT}`;
    this.#plot.ariaLabel = `${title} by the second, at most ${format(peak)}`;
    updateChildren(this.#scale, format(scaleMax));
    updateChildren(
      this.#plot,
      createSvg('path', {
        class: 'grid',
        d: `M0 0H${WIDTH}M0 ${HEIGHT / 2}H${WIDTH}M0 ${HEIGHT}H${WIDTH}${cursor}`,
      }),
      ...lines.map((values, index) =>
        createSvg('g', { class: `series-${index}` }, ...createPaths(values, scaleMax)),
      ),
    );
  }
}

function createPaths(values: readonly (number | undefined)[], scaleMax: number): SVGElement[] {
  const paths = { area: '', line: '', dots: '' };
  values.forEach((value, x) => {
    if (value === undefined) return;
    const point = `${x} ${(HEIGHT * (1 - value / scaleMax)).toFixed(1)}`;
    const starts = values[x - 1] === undefined;
    const ends = values[x + 1] === undefined;
    if (starts && ends) paths.dots += `M${point}h0`;
    paths.line += (starts ? 'M' : 'L') + point;
    paths.area += `${starts ? `M${x} ${HEIGHT}` : ''}L${point}${ends ? `V${HEIGHT}Z` : ''}`;
  });
  return Object.entries(paths).map(([name, d]) => createSvg('path', { class: name, d }));
}

/** Rounds up to 1, 2 or 5 times a power of ten. */
function roundUpScale(value: number): number {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 5].find((step) => step * power >= value) ?? 10);
}
