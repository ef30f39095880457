const MAX_LENGTH = 200;

/** Bounds the length of user-supplied text, such as a tag, before it is retained or logged. */
export function truncateText(text: string): string {
  return text.length > MAX_LENGTH ? `${text.slice(0, MAX_LENGTH)}…` : text;
}
