const COMPACT = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const PRECISE = new Intl.NumberFormat('en', { maximumSignificantDigits: 2 });
const TIME = new Intl.DateTimeFormat('en', { timeStyle: 'medium', hourCycle: 'h23' });

export function formatNumber(value: number): string {
  return COMPACT.format(value);
}

export function formatCount(value: number, singular: string, plural = `${singular}s`): string {
  return `${formatNumber(value)} ${value === 1 ? singular : plural}`;
}

/** Rounds down, so that 100% is exact. */
export function formatPercent(ratio: number): string {
  return `${Math.floor(ratio * 1000 + 1e-9) / 10}%`;
}

export function formatMilliseconds(ms: number): string {
  return ms < 1000 ? `${PRECISE.format(ms)} ms` : `${PRECISE.format(ms / 1000)} s`;
}

export function formatDuration(seconds: number): string {
  if (seconds < 10) return `${Math.round(seconds * 10) / 10} s`;
  const rounded = Math.round(seconds);
  if (rounded < 60) return `${rounded} s`;
  if (rounded < 3600) return `${Math.floor(rounded / 60)} min ${rounded % 60} s`;
  return `${Math.floor(rounded / 3600)} h ${Math.floor(rounded / 60) % 60} min`;
}

export function formatTime(time: number): string {
  return TIME.format(time);
}

export function formatBytes(size: number): string {
  return size < 1e6 ? `${PRECISE.format(size / 1e3)} kB` : `${PRECISE.format(size / 1e6)} MB`;
}

export function getErrorMessage(thrown: unknown): string {
  return thrown instanceof Error ? thrown.message : String(thrown);
}
