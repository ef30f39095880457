import { parseId } from './validation.ts';

export interface Viewer {
  id: number;
}

/** The load generator signs in by sending a user's id in this header. */
export const USER_HEADER = 'x-demo-user';

export function parseViewer(header: string | null | undefined): Viewer | null {
  return header ? { id: parseId(header) } : null;
}
