import { Counter, Gauge, Histogram } from 'prom-client';
import type { Registry, RegistryContentType } from 'prom-client';

export type MetricSample = readonly [labels: Record<string, string>, value: number];

/** Creates metrics in one registry, and can remove them all. */
export class MetricFactory {
  readonly #registry: Registry<RegistryContentType>;
  readonly #names: string[] = [];

  constructor(registry: Registry<RegistryContentType>) {
    this.#registry = registry;
  }

  addHistogram(name: string, help: string, labelNames: string[], buckets: number[]): Histogram {
    return new Histogram({ ...this.#createConfig(name, help, labelNames), buckets });
  }

  /** Adds a counter whose value is kept elsewhere, and read at each scrape. */
  addCounter(name: string, help: string, labelNames: string[], read: () => MetricSample[] | number): void {
    new Counter({ ...this.#createConfig(name, help, labelNames), collect: createCollector(read) });
  }

  addGauge(name: string, help: string, labelNames: string[], read: () => MetricSample[] | number): void {
    new Gauge({ ...this.#createConfig(name, help, labelNames), collect: createCollector(read) });
  }

  removeAll(): void {
    for (const name of this.#names.splice(0)) this.#registry.removeSingleMetric(name);
  }

  #createConfig(
    name: string,
    help: string,
    labelNames: string[],
  ): { name: string; help: string; labelNames: string[]; registers: Registry<RegistryContentType>[] } {
    this.#names.push(name);
    return { name, help, labelNames, registers: [this.#registry] };
  }
}

function createCollector(read: () => MetricSample[] | number): (this: Counter | Gauge) => void {
  return function () {
    const samples = read();
    this.reset();
    if (typeof samples === 'number') this.inc(samples);
    else for (const [labels, value] of samples) this.inc(labels, value);
  };
}
