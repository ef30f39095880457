import type { Explained, ExplainedField } from '../../graphql/executor/explain.ts';
import { createHtml, renderMessage } from './dom.ts';
import { formatDuration, formatNumber } from './format.ts';
import { findOutcomeSource, formatPath } from './nodes.ts';
import type { ResponseNode } from './nodes.ts';
import { KIND_LABELS, OUTCOME_DESCRIPTIONS, renderBadge, renderBadges } from './outcomes.ts';
import type { FieldOutcome } from './outcomes.ts';
import { prefillPurge } from './purge.ts';

/** More tags would push the loaders out of view, and add many Tab stops. */
const INITIAL_TAG_COUNT = 6;

export function renderLegend(): HTMLElement {
  return renderDefinitionList(
    Object.entries(OUTCOME_DESCRIPTIONS).map(([outcome, meaning]) => [
      renderBadge(outcome as FieldOutcome),
      meaning,
    ]),
  );
}

/** Renders the outcome of `node`, followed by the details of its whole operation. */
export function renderDetails(
  node: ResponseNode | undefined,
  explained: Explained | undefined,
): HTMLElement[] {
  const value = node?.children.length === 0 ? [renderValue(node.value)] : [];
  if (!explained) {
    return [
      createHtml('p', {}, 'The response has no explanation. Does this endpoint use useLarder?'),
      ...value,
    ];
  }
  const { loaders, invalidates, remembered = [] } = explained;
  const parts = node ? [...renderNode(node), ...value] : [];
  if (invalidates) {
    parts.push(
      renderSection(
        'This mutation invalidated',
        invalidates.length > 0 ? renderTagList(invalidates) : 'Nothing.',
      ),
    );
  }
  const rows = Object.entries(loaders).map(([name, counts]): DefinitionRow => [
    createHtml('code', {}, name),
    createHtml('span', { class: 'wrap' }, ...renderBadges(counts)),
  ]);
  if (rows.length > 0) parts.push(renderSection('Loader keys in this operation', renderDefinitionList(rows)));
  const calls = remembered.map(({ key, outcome, reason }): DefinitionRow => [
    createHtml('code', {}, key),
    createHtml('span', {}, renderBadge(outcome), ' ', reason && renderMessage(reason)),
  ]);
  if (calls.length > 0)
    parts.push(renderSection('Remembered in this operation', renderDefinitionList(calls)));
  return parts;
}

function renderNode(node: ResponseNode): HTMLElement[] {
  const source = findOutcomeSource(node);
  const title = createHtml('h3', { class: 'path' }, formatPath(node.path));
  if (!source)
    return [title, createHtml('p', {}, 'It ran for this request, and no entry was looked up for it.')];
  const inherited = createHtml(
    'p',
    { class: 'aside' },
    'Came as part of ',
    createHtml('code', {}, formatPath(source.path)),
  );
  return [title, ...(source === node ? [] : [inherited]), ...source.fields.map(renderField)];
}

/** Renders the full value, because the tree truncates it at the edge of its row. */
function renderValue(value: unknown): HTMLElement {
  return renderSection(
    'Value',
    createHtml('pre', {}, (typeof value === 'string' && value) || JSON.stringify(value)),
  );
}

function renderField(field: ExplainedField): HTMLElement {
  const { outcome, kind, age, ttl, scope, tags, tagCount, reason, note } = field;
  const rows: DefinitionRow[] = [];
  if (reason) rows.push(['Reason', renderMessage(reason)]);
  if (age !== undefined) rows.push(['Age', formatDuration(age)]);
  if (ttl !== undefined)
    rows.push(['TTL', ttl >= 0 ? `${formatDuration(ttl)} left` : `ended ${formatDuration(-ttl)} ago`]);
  if (scope) rows.push(['Scope', scope]);
  if (tags) rows.push(['Tags', tags.length > 0 ? renderTagList(tags, tagCount) : 'none']);
  if (note) rows.push(['Note', renderMessage(note)]);
  return createHtml(
    'article',
    { 'data-outcome': outcome },
    createHtml(
      'header',
      {},
      renderBadge(outcome),
      createHtml('code', {}, field.field),
      kind && createHtml('span', { class: 'aside' }, KIND_LABELS[kind]),
    ),
    renderDefinitionList(rows),
  );
}

function renderTagList(tags: readonly string[], total = tags.length): HTMLElement {
  const list = createHtml(
    'span',
    { class: 'wrap' },
    ...tags.slice(0, INITIAL_TAG_COUNT).map(renderTagButton),
  );
  if (total <= INITIAL_TAG_COUNT) return list;
  const more = createHtml('button', { class: 'link' }, `${formatNumber(total - INITIAL_TAG_COUNT)} more`);
  more.addEventListener('click', () => {
    const rest = tags.slice(INITIAL_TAG_COUNT).map(renderTagButton);
    more.replaceWith(...rest, total > tags.length ? `and ${formatNumber(total - tags.length)} more` : '');
    rest[0]?.focus();
  });
  list.append(more);
  return list;
}

function renderTagButton(tag: string): HTMLElement {
  const button = createHtml('button', { class: 'tag', title: 'Put this tag in the purge box' }, tag);
  button.addEventListener('click', () => prefillPurge(tag));
  return button;
}

type DefinitionRow = readonly [name: Node | string, value: Node | string];

function renderDefinitionList(rows: readonly DefinitionRow[]): HTMLElement {
  return createHtml(
    'dl',
    {},
    ...rows.flatMap(([name, value]) => [createHtml('dt', {}, name), createHtml('dd', {}, value)]),
  );
}

function renderSection(title: string, content: Node | string): HTMLElement {
  return createHtml('section', {}, createHtml('h3', {}, title), content);
}
