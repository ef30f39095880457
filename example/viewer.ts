import { parseId } from './input.ts';

export interface Viewer {
  id: number;
}

/** For demonstration only: anyone can claim to be any user. A real server verifies a token or a cookie. */
export const DEMO_USER_HEADER = 'x-demo-user';

export function parseDemoViewer(header: string | null | undefined): Viewer | null {
  return header ? { id: parseId(header, DEMO_USER_HEADER) } : null;
}
