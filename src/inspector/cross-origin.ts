/**
 * Whether a browser sent the request from another origin. A CORS preflight is no protection here: by default
 * Yoga allows every origin, with credentials.
 */
export function isCrossOrigin({ headers, url }: Request): boolean {
  const site = headers.get('sec-fetch-site');
  if (site !== null) return site !== 'same-origin';
  // Over plain HTTP to a non-loopback host, a browser sends only `Origin`, which it includes in every POST.
  const origin = headers.get('origin');
  if (origin === null) return false;
  return !URL.canParse(origin) || new URL(origin).host !== (headers.get('host') ?? new URL(url).host);
}

/** Prevents caching and cross-origin reads of a response, regardless of the server's CORS headers. */
export function setSecurityHeaders({ headers }: Response): void {
  headers.delete('access-control-allow-origin');
  headers.delete('access-control-allow-credentials');
  headers.set('cache-control', 'no-store');
  headers.set('cross-origin-resource-policy', 'same-origin');
  headers.set('x-content-type-options', 'nosniff');
}
