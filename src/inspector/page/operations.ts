import { Kind, parse } from 'graphql';
import { createHtml, getElement } from './dom.ts';

interface OperationChoice {
  readonly type: string;
  /** Empty for an anonymous operation. */
  readonly name: string;
}

const picker = getElement<HTMLSelectElement>('operation');

let operations: readonly OperationChoice[] = [];

/** Lists the operations of `text` in the picker. While it does not parse, as during typing, the list is unchanged. */
export function updateOperationPicker(text: string): void {
  const next = parseOperations(text);
  if (!next) return;
  const index = findIndexAfterEdit(next);
  operations = next;
  picker.replaceChildren(
    ...next.map(({ type, name }) => createHtml('option', { value: name }, `${type} ${name}`)),
    ...(index < 0 ? [createHtml('option', { disabled: true, hidden: true }, 'Choose…')] : []),
  );
  picker.selectedIndex = index < 0 ? next.length : index;
  picker.hidden = next.length < 2;
}

/** Returns the `operationName` to send, or undefined for a document with one operation. */
export function getSelectedOperation(): string | undefined {
  if (picker.hidden) return undefined;
  const selected = operations[picker.selectedIndex];
  if (selected) return selected.name || undefined;
  picker.focus();
  throw new Error('Choose an operation to run.');
}

export function isMutationSelected(): boolean {
  return operations[picker.hidden ? 0 : picker.selectedIndex]?.type === 'mutation';
}

/** The selection stays with its operation, and follows a renamed query. It never moves to a mutation. */
function findIndexAfterEdit(next: readonly OperationChoice[]): number {
  const selected = operations[picker.selectedIndex];
  const matchIndex = next.findIndex(({ type, name }) => type === selected?.type && name === selected.name);
  if (matchIndex >= 0 || (operations.length > 1 && selected?.type !== 'query')) return matchIndex;
  if (next[picker.selectedIndex]?.type === 'query') return picker.selectedIndex;
  return next.findIndex(({ type }) => type === 'query');
}

function parseOperations(text: string): OperationChoice[] | undefined {
  try {
    return parse(text)
      .definitions.filter((definition) => definition.kind === Kind.OPERATION_DEFINITION)
      .map(({ operation, name }) => ({ type: operation, name: name?.value ?? '' }));
  } catch {
    return undefined;
  }
}
