import DataLoader from 'dataloader';
import type { App, Ids, Row } from '../../apps/types.ts';

/** A class for one request's DataLoaders, with a getter for each source that creates its loader on first use. */
export function createLoadersClass(sources: App['loaders']): new () => object {
  class PlainLoaders {
    readonly instances: unknown[] = [];
  }
  for (const [index, [name, { load, groupBy }]] of Object.entries(sources).entries()) {
    Object.defineProperty(PlainLoaders.prototype, name, {
      get(this: PlainLoaders) {
        return (this.instances[index] ??= groupBy ? createGroupLoader(groupBy, load) : createRowLoader(load));
      },
    });
  }
  return PlainLoaders;
}

export function createRowLoader(load: (ids: Ids) => Promise<Row[]>): DataLoader<number, Row | null> {
  return new DataLoader(async (ids) => {
    const rows = new Map<number, Row>();
    for (const row of await load(ids)) rows.set(row.id, row);
    return ids.map((id) => rows.get(id) ?? null);
  });
}

function createGroupLoader(column: string, load: (ids: Ids) => Promise<Row[]>): DataLoader<number, Row[]> {
  return new DataLoader(async (ids) => {
    const groups = new Map<number, Row[]>(ids.map((id) => [id, []]));
    for (const row of await load(ids)) groups.get(row[column as keyof Row])?.push(row);
    return [...groups.values()];
  });
}
