import type { SourceLocation } from 'graphql';
import { isObject } from '../../utils/objects.ts';
import type { InspectorState } from '../protocol.ts';
import { NoResponseError, runQuery } from './api.ts';
import type { GraphQLResponse } from './api.ts';
import { getElement } from './dom.ts';
import { restoreDraft, saveDrafts } from './drafts.ts';
import { getErrorMessage } from './format.ts';
import { getSelectedOperation, isMutationSelected, updateOperationPicker } from './operations.ts';

const query = getElement<HTMLTextAreaElement>('query');
const variables = getElement<HTMLTextAreaElement>('variables');
const headers = getElement<HTMLTextAreaElement>('headers');
const endpoint = getElement<HTMLInputElement>('endpoint');
const operation = getElement<HTMLSelectElement>('operation');

let defaultsApplied = false;

export function mountEditor(form: HTMLFormElement): void {
  const texts = [query, variables, headers, endpoint];
  texts.forEach(restoreDraft);
  updateOperationPicker(query.value);
  restoreDraft(operation);
  query.addEventListener('input', () => updateOperationPicker(query.value));
  form.addEventListener('input', () => saveDrafts([...texts, operation]));

  // A double click or a key repeat sends one request, because a second could repeat a mutation.
  getElement('run').addEventListener('click', (event) => event.detail > 1 && event.preventDefault());
  // Listens on the parent, so that the shortcut also works while the response has the focus.
  form.parentElement!.addEventListener('keydown', (event) => {
    if (event.key !== 'Enter') return;
    const isShortcut = event.ctrlKey || event.metaKey;
    if (isShortcut || (event.repeat && !(event.target instanceof HTMLTextAreaElement)))
      event.preventDefault();
    if (isShortcut && !event.repeat) form.requestSubmit();
  });
}

/** Sets the default query and endpoint, once, where the user has entered none. */
export function applyDefaults(state: InspectorState): void {
  if (defaultsApplied) return;
  defaultsApplied = true;
  query.value ||= state.starter;
  // A proxy that prefixes the page's path also prefixes the endpoint's path.
  const pathIndex = location.pathname.lastIndexOf(state.path);
  endpoint.value ||= location.pathname.slice(0, Math.max(pathIndex, 0)) + state.endpoint;
  updateOperationPicker(query.value);
}

export async function sendQuery(signal: AbortSignal): Promise<GraphQLResponse> {
  const warning = isMutationSelected() ? ' The mutation may still have run.' : '';
  try {
    const params = {
      query: query.value,
      variables: parseJsonObject(variables, 'Variables'),
      operationName: getSelectedOperation(),
    };
    return await runQuery(endpoint.value, params, parseJsonObject(headers, 'Headers'), signal);
  } catch (error) {
    return {
      errors: [{ message: getErrorMessage(error) + (error instanceof NoResponseError ? warning : '') }],
    };
  }
}

/** Selects the token at the given location in the query. */
export function selectLocation({ line, column }: SourceLocation): void {
  const linesBefore = query.value.split('\n').slice(0, line - 1);
  const start = linesBefore.reduce((length, text) => length + text.length + 1, column - 1);
  // Focusing scrolls to the caret, but not to a selection.
  query.setSelectionRange(start, start);
  query.focus();
  query.selectionEnd = start + /^\w+|^.?/.exec(query.value.slice(start))![0].length;
}

function parseJsonObject(input: HTMLTextAreaElement, name: string): object {
  let value: unknown;
  try {
    value = JSON.parse(input.value.trim() || '{}');
  } catch (error) {
    throw new Error(`${name} must be JSON: ${getErrorMessage(error)}`, { cause: error });
  }
  if (!isObject(value) || Array.isArray(value)) throw new Error(`${name} must be a JSON object.`);
  return value;
}
