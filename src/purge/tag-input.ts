import type { Change } from '../cache/invalidation/changes.ts';
import { isTypeName } from '../cache/invalidation/tags.ts';
import { parseTarget } from '../larder/targets.ts';
import type { Target } from '../larder/targets.ts';
import type { EntityRegistry } from '../loaders/entities.ts';

/** `Product*` or `Product:1*`, as the inspector shows a prefix. `Product:*` is a tag: the whole type. */
const PREFIX = /^[^*]*[^*:]\*$/;

/** One tag or prefix that the user entered. */
export interface PurgeItem {
  readonly text: string;
  readonly change: Change;
}

export interface ParsedTagInput {
  readonly purges: readonly PurgeItem[];
  /** What to invalidate. */
  readonly targets: readonly Target[];
}

/**
 * Parses the tags that a user types into the inspector or a shell: one tag, a prefix that ends in `*`, or a list
 * such as `Product:1, Product:2`. A tag can be any text, so a list is also purged as a single tag.
 */
export function parseTagInput(entities: EntityRegistry, input: string, partition?: string): ParsedTagInput {
  const trimmed = input.trim();
  const parts = trimmed.match(/[^\s,;]+/g) ?? [];
  const texts = parts.length > 0 && parts.every(startsWithTypeName) ? parts : [trimmed];
  return {
    purges: texts.map((text) => ({ text, change: parseTarget(entities, toTarget(text, partition)) })),
    targets: [...new Set([...texts, trimmed])].map((text) => toTarget(text, partition)),
  };
}

function toTarget(text: string, partition: string | undefined): Target {
  return PREFIX.test(text) ? { prefix: text.slice(0, -1), partition } : { tag: text, partition };
}

function startsWithTypeName(part: string): boolean {
  return isTypeName(part.replace(/\*$/, '')) || /^\w+:./.test(part);
}
