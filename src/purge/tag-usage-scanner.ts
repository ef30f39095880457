import { closestMatch } from 'leven';
import { getEntityTag, getTagPrefix, splitTag } from '../cache/invalidation/tags.ts';
import type { Tag } from '../cache/invalidation/tags.ts';
import type { PurgeItem } from './tag-input.ts';

/** A type name is suggested within this edit distance, which must also be at most a third of the name's length. */
const MAX_EDIT_DISTANCE = 2;

/** The caller-specific parts of a warning: what was scanned, and how to purge everything. */
export interface TagWarningLabels {
  /** Such as "No entry in Redis". */
  readonly noEntry: string;
  readonly purgeAll: string;
}

/**
 * Scans the tags of cached entries for those that a purge matches. The log accepts any text, so this is the only
 * way to distinguish `Prodcut:7` from a tag that is in use.
 */
export class TagUsageScanner {
  /** The purges that no entry has matched so far, each with its tag predicate. */
  readonly #unmatched: Map<PurgeItem, (tag: Tag) => boolean>;
  readonly #types: Set<string>;

  /** `types` are known to exist, even if they have no cached entries. */
  constructor(purges: readonly PurgeItem[], types: Iterable<string> = []) {
    const specific = purges.filter(({ change }) => 'type' in change || change.prefix !== '');
    this.#unmatched = new Map(specific.map((purge) => [purge, createTagMatcher(purge)]));
    this.#types = new Set(types);
  }

  get finished(): boolean {
    return this.#unmatched.size === 0;
  }

  addTags(tags: readonly Tag[]): void {
    for (const tag of tags) this.#types.add(splitTag(tag).type);
    for (const [purge, matches] of this.#unmatched) if (tags.some(matches)) this.#unmatched.delete(purge);
  }

  /** Unless the scan is `complete`, it cannot rule out a single id, so only unknown types are reported. */
  getWarnings(complete: boolean, labels: TagWarningLabels): string[] {
    return [...this.#unmatched.keys()]
      .filter((purge) => complete || !this.#types.has(getPurgeType(purge)))
      .map((purge) => `${labels.noEntry} has the tag "${purge.text}".${this.#getSuggestion(purge, labels)}`);
  }

  #getSuggestion(purge: PurgeItem, { purgeAll }: TagWarningLabels): string {
    const type = getPurgeType(purge);
    if (/^(all|everything)$/i.test(purge.text)) return ` To purge everything, use ${purgeAll}.`;
    if (this.#types.has(type)) return '';
    const typesByLowerCase = new Map([...this.#types].map((name) => [name.toLowerCase(), name]));
    const maxDistance = Math.min(Math.floor(type.length / 3), MAX_EDIT_DISTANCE);
    const closest = closestMatch(type.toLowerCase(), [...typesByLowerCase.keys()], { maxDistance });
    return closest
      ? ` Did you mean "${purge.text.replace(type, () => typesByLowerCase.get(closest)!)}"?`
      : '';
  }
}

function createTagMatcher({ change }: PurgeItem): (tag: Tag) => boolean {
  if ('prefix' in change) {
    const prefix = getTagPrefix(change.prefix);
    return (tag) => tag.startsWith(prefix);
  }
  if (change.id === undefined) return (tag) => splitTag(tag).type === change.type;
  const exactTag = getEntityTag(change.type, change.id);
  // A group tag, such as `Review:[productId]7`, is matched literally.
  return (tag) => tag === exactTag || tag === `${change.type}:${change.id}`;
}

function getPurgeType({ change }: PurgeItem): string {
  return 'type' in change ? change.type : splitTag(change.prefix).type;
}
