import { purgeTag } from './api.ts';
import { getElement, onSubmit } from './dom.ts';
import { getErrorMessage } from './format.ts';

const input = getElement<HTMLInputElement>('tag');
const status = getElement('purged');

export function mountPurge(onPurged: () => void): void {
  input.addEventListener('input', () => showStatus(''));
  onSubmit(getElement('purge'), async () => {
    const tag = input.value.trim();
    if (tag === '*' && !confirm('Purge every entry, on every instance?')) return;
    try {
      const { tags, warnings } = await purgeTag(tag);
      if (warnings.length > 0) {
        // The input keeps its text, so that the user can correct it.
        showStatus(`${warnings.join(' ')} The purge was sent to every instance as typed.`, 'warning');
      } else {
        showStatus(`Purged ${tags.join(', ')} on every instance.`);
        input.value = '';
      }
      onPurged();
    } catch (error) {
      showStatus(`The purge failed. ${getErrorMessage(error)}`, 'failed');
    }
  });
}

/** Fills in the input. The user must still submit the purge. */
export function prefillPurge(tag: string): void {
  showStatus('');
  input.value = tag;
  input.focus();
}

function showStatus(message: string, result: 'done' | 'warning' | 'failed' = 'done'): void {
  status.textContent = message;
  status.dataset.result = result;
}
