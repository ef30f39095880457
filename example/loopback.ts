/** Accepts a host name or an address, with or without the brackets that a URL puts around IPv6. */
export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d+){3}|::1|\[::1\])$/.test(host);
}

/** Also checks the request's host name, because DNS rebinding lets a remote page reach a loopback address. */
export function createLoopbackAuthorizer(listenHost: string): (request: Request) => boolean {
  return (request) => isLoopback(listenHost) && isLoopback(new URL(request.url).hostname);
}
