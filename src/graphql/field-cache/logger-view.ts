/** The methods of Yoga's logger that return nothing, and so cannot affect a resolver's result. */
const LOG_METHODS = new Set<string | symbol>(['log', 'trace', 'debug', 'info', 'warn', 'error']);

/**
 * The server's request logger, for tracked code. Writing to it, or to a child of it, is not a read of the context.
 * Any other access calls `onRead`: `attrs`, for example, holds the request id.
 */
export function createLoggerView(logger: object, onRead: () => void): object {
  return new Proxy(logger, {
    get(_, key) {
      const member: unknown = Reflect.get(logger, key);
      // `await logger` looks for a `then`.
      if (!LOG_METHODS.has(key) && key !== 'child' && key !== 'then') onRead();
      if (typeof member !== 'function' || key === 'constructor') return member;
      // The logger has private fields, so `this` must not be the proxy.
      const method = member.bind(logger) as (...args: unknown[]) => object;
      return key === 'child' ? (...args: unknown[]) => createLoggerView(method(...args), onRead) : method;
    },
  });
}
