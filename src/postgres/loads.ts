import { formatId, DATABASE_TAG, UNWATCHED_TAG } from '../cache/invalidation/tags.ts';
import type { Tag } from '../cache/invalidation/tags.ts';
import type { LoadWatcher } from '../loaders/row-source.ts';
import type { TrackingContext } from '../tracking/tracking-context.ts';
import { getSelection, getSelectionTags } from './sql/selection.ts';
import type { SelectedKey, RowSelection } from './sql/selection.ts';
import type { TableRead } from './sql/table-reads.ts';
import { canonicalizeKey, getKeyTag } from './tags.ts';

/** One call of a loader's `load`, and the statements executed during it. */
class TrackedLoad {
  /** The load's keys, as strings. */
  readonly keys: ReadonlySet<string | undefined>;
  /** True if another tracking context executed a statement during the load. */
  hasOverlappingStatement = false;
  /** True if such a statement had one of `keys` among several parameters, as a batched query would. */
  mayBeBatched = false;

  readonly #keyName: string;
  /** The tags that apply to every row, and the selections in which each row depends only on its own key. */
  readonly #sharedTags = new Set<Tag>();
  readonly #perKeySelections: Required<RowSelection>[] = [];
  #statementCount = 0;

  constructor(keys: readonly unknown[], keyName: string) {
    this.keys = new Set(keys.map(formatId));
    this.#keyName = normalizeName(keyName);
  }

  /**
   * Returns whether the statement selects by exactly this load's keys. Only the first statement qualifies: in a
   * later one, equal values may come from the rows of the first, and so belong to other keys.
   */
  addStatement(reads: readonly TableRead[], values: readonly unknown[]): boolean {
    const matchesLoadKeys = (key: SelectedKey): boolean => this.#matchesLoadKeys(key);
    const selectedKeys =
      this.#statementCount++ === 0
        ? reads.map((read) => getSelection(read, values, matchesLoadKeys).key)
        : [];
    const operands = new Set(
      selectedKeys.filter((key) => key && matchesLoadKeys(key)).map((key) => key!.operands),
    );
    const isPerKey = (key: SelectedKey): boolean => operands.size === 1 && operands.has(key.operands);
    for (const read of reads) {
      const { table, key } = getSelection(read, values, isPerKey);
      if (key && isPerKey(key)) this.#perKeySelections.push({ table, key });
      else for (const tag of getSelectionTags({ table, key })) this.#sharedTags.add(tag);
    }
    return operands.size === 1;
  }

  getTags(key: unknown): Tag[] {
    if (this.#statementCount === 0)
      return this.hasOverlappingStatement ? [DATABASE_TAG, UNWATCHED_TAG] : [UNWATCHED_TAG];
    const perKeyTags = this.#perKeySelections.map(({ table, key: { column, kind } }) =>
      getKeyTag(table, column, kind, canonicalizeKey(kind, formatId(key))!),
    );
    return [...perKeyTags, ...this.#sharedTags, ...(this.mayBeBatched ? [DATABASE_TAG] : [])];
  }

  #matchesLoadKeys({ column, kind, values }: SelectedKey): boolean {
    if (normalizeName(column) !== this.#keyName) return false;
    const keys = new Set([...this.keys].map((key) => canonicalizeKey(kind, key)));
    return keys.size === new Set(values).size && values.every((value) => keys.has(value));
  }
}

/**
 * Derives the tags of a load's rows from its statements.
 *
 * A statement may run in a different tracking context from its caller's: Prisma batches the `findUnique` calls of
 * one tick under the first caller's context. Where that may have happened, the rows depend on the whole database.
 */
export class SqlLoadTracker implements LoadWatcher {
  readonly #activeLoads = new Map<TrackingContext | undefined, TrackedLoad>();

  watch(context: TrackingContext, keys: readonly unknown[], keyName: string): () => (key: unknown) => Tag[] {
    const load = new TrackedLoad(keys, keyName);
    this.#activeLoads.set(context, load);
    return () => {
      this.#activeLoads.delete(context);
      return (key) => load.getTags(key);
    };
  }

  isLoading(context: TrackingContext | undefined): boolean {
    return this.#activeLoads.has(context);
  }

  /** Called for every read-only statement, from any tracking context. */
  onStatement(
    context: TrackingContext | undefined,
    reads: readonly TableRead[],
    values: readonly unknown[],
  ): void {
    if (this.#activeLoads.size === 0) return;
    const owner = this.#activeLoads.get(context);
    if (owner?.addStatement(reads, values)) return;
    const parameterTexts = values.flat().map(formatId);
    for (const load of this.#activeLoads.values()) {
      if (load === owner) continue;
      load.hasOverlappingStatement = true;
      load.mayBeBatched ||= parameterTexts.length > 1 && parameterTexts.some((text) => load.keys.has(text));
    }
  }
}

/** Maps a loader's `albumId` and the column `album_id` to the same string. */
function normalizeName(name: string): string {
  return name.replaceAll('_', '').toLowerCase();
}
