import { requireMember } from '../../apps/membership.ts';
import type { App, RequestContext } from '../../apps/types.ts';
import { parseViewer } from '../../apps/viewer.ts';
import { createLoadersClass } from './plain-loaders.ts';

/** Creates a request's context from its user header. */
export type ContextFactory = (user: string | null | undefined) => RequestContext;

export function createContextFactory({ db }: App): ContextFactory {
  return (user) => ({ db, viewer: parseViewer(user) });
}

export function createPeerContextFactory({ db, loaders }: App): ContextFactory {
  const Loaders = createLoadersClass(loaders);
  return (user) => ({ db, viewer: parseViewer(user), loaders: new Loaders() });
}

export type AsyncContextFactory = (user: string | undefined) => RequestContext | Promise<RequestContext>;

/** Runs the guard in the context factory, because a peer's hit skips the resolver that calls it. */
export function addGuard(createContext: ContextFactory): AsyncContextFactory {
  return async (user) => {
    const context = createContext(user);
    await requireMember(context);
    return context;
  };
}
