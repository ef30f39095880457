type FormControl = HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement;

// Drafts use session storage because headers contain tokens: they survive a reload, and are deleted with the tab.

export function saveDrafts(controls: readonly FormControl[]): void {
  try {
    for (const control of controls) sessionStorage.setItem(getStorageKey(control), control.value);
  } catch {
    // The storage is full or disabled. The page works without it.
  }
}

export function restoreDraft(control: FormControl): void {
  try {
    control.value = sessionStorage.getItem(getStorageKey(control)) ?? control.value;
  } catch {
    // The storage is disabled.
  }
}

function getStorageKey({ id }: FormControl): string {
  return `larder:${location.pathname}:${id}`;
}
