import type { ResponseError } from './api.ts';
import { createHtml } from './dom.ts';
import { selectLocation } from './editor.ts';
import { formatNumber } from './format.ts';
import { formatPath } from './nodes.ts';

const MAX_ERRORS_SHOWN = 5;

export function renderErrors(errors: readonly ResponseError[]): HTMLElement[] {
  const items = errors.slice(0, MAX_ERRORS_SHOWN).map(renderError);
  const rest = errors.length - MAX_ERRORS_SHOWN;
  return rest > 0 ? [...items, createHtml('li', {}, `and ${formatNumber(rest)} more`)] : items;
}

function renderError({ message, path, locations: [location] = [] }: ResponseError): HTMLElement {
  const item = createHtml('li', {}, path && createHtml('code', {}, `${formatPath(path)}: `), message);
  if (!location) return item;
  const link = createHtml('button', { class: 'link' }, `line ${location.line}, column ${location.column}`);
  link.addEventListener('click', () => selectLocation(location));
  item.append(' ', link);
  return item;
}
