import type { EntryKind } from '../../cache/invalidation/events.ts';
import type { ExplainedField } from '../../graphql/executor/explain.ts';
import { createHtml } from './dom.ts';

export type FieldOutcome = ExplainedField['outcome'];

export const OUTCOME_DESCRIPTIONS: Readonly<Record<FieldOutcome, string>> = {
  memory: "A hit, in this instance's memory.",
  redis: 'A hit, in the shared store.',
  joined: "Shared another request's miss.",
  stale: 'Expired, but its policy allows it.',
  miss: 'Read from the origin.',
  live: 'Runs for every request.',
  bypass: 'The cache was not consulted.',
};

export const KIND_LABELS: Readonly<Record<EntryKind, string>> = {
  rendered: 'rendered field',
  value: 'field value',
  row: 'loader',
  remembered: 'remembered',
  statement: 'SQL statement',
};

/** Each outcome has a label and a shape, so that it is not identified by colour alone. */
export function renderBadge(outcome: FieldOutcome, amount?: string): HTMLElement {
  return createHtml(
    'span',
    { class: 'badge', 'data-outcome': outcome },
    amount ? `${amount} ${outcome}` : outcome,
  );
}

/** One badge for each outcome in `counts`, always in the same order. */
export function renderBadges(counts: Partial<Record<FieldOutcome, number>>): HTMLElement[] {
  return (Object.keys(OUTCOME_DESCRIPTIONS) as FieldOutcome[]).flatMap((outcome) =>
    counts[outcome] ? [renderBadge(outcome, counts[outcome].toLocaleString('en'))] : [],
  );
}
