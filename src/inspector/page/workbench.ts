import type { Explained } from '../../graphql/executor/explain.ts';
import { renderDetails, renderLegend } from './details.ts';
import { createHtml, getElement, onSubmit } from './dom.ts';
import { mountEditor, sendQuery } from './editor.ts';
import { renderErrors } from './errors.ts';
import { formatMilliseconds } from './format.ts';
import { buildResponseTree } from './nodes.ts';
import { renderBadges } from './outcomes.ts';
import { ResponseTree } from './tree.ts';

/** The editor, the response and its explanation. */
export function mountWorkbench(onRun: () => void): void {
  const form = getElement<HTMLFormElement>('request');
  const summary = getElement('summary');
  const details = getElement('details');
  let explained: Explained | undefined;
  let running: AbortController | undefined;
  const tree = new ResponseTree(getElement('tree'), (node) =>
    details.replaceChildren(...renderDetails(node, explained)),
  );

  details.append(renderLegend());
  mountEditor(form);
  getElement('stop').addEventListener('click', () => {
    running?.abort();
    getElement('run').focus();
  });
  onSubmit(form, async () => {
    if (running) return;
    running = new AbortController();
    showRunning(true);
    const started = performance.now();
    summary.textContent = 'Running…';
    const result = await sendQuery(running.signal);
    running = undefined;
    showRunning(false);
    const elapsed = formatMilliseconds(performance.now() - started);
    const root = buildResponseTree(result);
    explained = result.extensions?.larder;
    getElement('welcome').hidden = true;
    getElement('errors').replaceChildren(...renderErrors(result.errors ?? []));
    summary.replaceChildren(
      ...renderBadges(root.descendantOutcomes),
      createHtml('span', { class: 'aside' }, result.data ? elapsed : 'Failed'),
    );
    details.replaceChildren(...(explained ? renderDetails(undefined, explained) : [renderLegend()]));
    tree.show(root);
    onRun();
  });
}

function showRunning(running: boolean): void {
  // A button with the `disabled` attribute would lose the keyboard focus.
  getElement('run').ariaDisabled = String(running);
  getElement('stop').hidden = !running;
}
