import type { ExecutionArgs } from 'graphql';
import { computeHash, serializeCanonical } from '../../cache/codec/keys.ts';
import type { RequestStartPosition } from '../../cache/invalidation/change-log.ts';
import type { Change } from '../../cache/invalidation/changes.ts';
import type { CacheState } from '../../cache/read-through/cache-state.ts';
import type { CacheSession, SessionPurpose } from '../../cache/read-through/session.ts';
import type { Core } from '../../larder/core.ts';
import { formatScopeId } from '../../larder/targets.ts';
import { clearLoaders, Loader, type LoaderSet } from '../../loaders/loader.ts';
import { NEEDS_REQUEST, PRIVATE_PREFIX } from '../../tracking/run-tracked.ts';
import { runUntracked, type Requester, type RequestReads } from '../../tracking/tracking-context.ts';
import { TurnGroup } from '../../tracking/turns.ts';
import { createConfigError } from '../../utils/errors.ts';
import type { Fields } from '../../utils/objects.ts';
import { PARTITION, type SchemaOptions } from '../schema/options.ts';
import type { ExecutorBehavior } from './behavior.ts';
import type { Explanation } from './explain.ts';
import type { FieldPlan, FieldPlanTree, OperationPlan } from './operation-plan.ts';
import { computeFingerprint, getVariables, type Variables } from './variables.ts';
import { computeVariant, type Variant } from './vary.ts';

/** The first character of a read's name is its kind. The rest names the thing that was read. */
export const READ_PREFIX = {
  property: '.',
  service: '&',
  variant: '~',
  variable: '$',
  stitching: '>',
} as const;

/** In place of a variable's name, stands for the operation's text. */
export const OPERATION_TEXT = '(operation)';

/** Where Hive Gateway puts a request's `@override` labels. Schema stitching reads it on any server. */
export const OVERRIDE_LABELS = Symbol.for('hive.gateway.overrideLabels');

/** What all the operations of one server share. */
export interface ServerSettings {
  readonly core: Core;
  readonly options: SchemaOptions<object>;
  readonly behavior: ExecutorBehavior;
  /** The property of the context that holds the loaders. */
  readonly contextKey: string;
}

/** The largest kind of entry that a query may use. Each level includes those after it. */
export type CacheLevel = 'json' | 'values' | 'rows';

export interface MutationRecorder {
  readonly changes: readonly Change[];
  publish(): Promise<void>;
}

/** All the state of one GraphQL operation, from the creation of its context to its response. */
export class ExecutionContext implements Requester {
  readonly server: ServerSettings;
  readonly cache: CacheState;
  readonly startPosition: RequestStartPosition;
  /** The application's context object, which resolvers receive. */
  contextValue: Fields;
  loaders: LoaderSet;
  /** The logger and the request parameters that the server itself put in the context, if any. */
  serverLogger: object | undefined;
  serverParams: object | undefined;
  /** Until this is true the context is incomplete, and the options' functions cannot be called. */
  isContextBuilt = false;
  isContextCopied = false;
  /** The names in `ignore` that the context did not have when execution began. */
  absentIgnoredNames: readonly (string | symbol)[] | undefined;
  hasStartedExecution = false;
  cacheLevel: CacheLevel = 'json';
  readsOrigin = false;
  explanation: Explanation | undefined;
  mutation: MutationRecorder | undefined;
  saveRow: Requester['saveRow'];
  watchContext: Requester['watchContext'];

  // Set by `prepareQuery`.
  args!: ExecutionArgs;
  plan!: OperationPlan;
  variables!: Variables;
  fieldPlans!: FieldPlanTree;
  /** Set to discard the result, and execute the query again on the server's executor. */
  needsFallback = false;
  /** True in a refresh or a verification. It outlives its request, whose end or abort must not cancel it. */
  isBackground = false;

  readonly #purpose: SessionPurpose;
  /** The context that this one is a copy of, or itself. It memoizes the results of the options' functions. */
  #original: ExecutionContext = this;
  #session: CacheSession | undefined;
  #sessionId: string | null | undefined;
  #variants: Map<string, Variant> | undefined;
  #fingerprints: Map<string, string | undefined> | undefined;
  #turnGroups: Map<string, TurnGroup> | undefined;
  #directCallDepth = 0;

  constructor(
    server: ServerSettings,
    contextValue: Fields,
    startPosition: RequestStartPosition,
    purpose: SessionPurpose,
  ) {
    this.server = server;
    this.cache = server.core.cache;
    this.contextValue = contextValue;
    this.startPosition = startPosition;
    this.#purpose = purpose;
    this.loaders = new server.core.LoaderSet((source) => new Loader(source, () => this, true));
  }

  /** The operation's view of the cache, which passes the barrier once. */
  get session(): CacheSession {
    if (this.#session) return this.#session;
    const { core, options } = this.server;
    const { partition, enabled } = options;
    if (!this.isContextBuilt) {
      if (!partition)
        return core.createSession(undefined, enabled ? 'off' : this.#purpose, this.startPosition);
      throw createConfigError(
        'context.loaders',
        'the partition is unknown until the context is built. In the factory, use larder.loaders(partition).',
      );
    }
    const purpose = !this.readsOrigin && (!enabled || this.callOption(enabled)) ? this.#purpose : 'off';
    const partitionId = partition && formatScopeId('partition', this.callOption(partition));
    return (this.#session = core.createSession(partitionId, purpose, this.startPosition));
  }

  /** A hash of the `session` option's result, so that a token used as one reaches neither Redis nor a log. */
  get sessionId(): string | null {
    const original = this.#original;
    if (original.#sessionId !== undefined) return original.#sessionId;
    const { session } = this.server.options;
    const id = session && formatScopeId('session', this.callOption(session));
    return (original.#sessionId = id === undefined ? null : computeHash(serializeCanonical(id)));
  }

  /** Whether nothing in the operation's keys came from its context. */
  get isAnonymous(): boolean {
    return (
      this.isContextBuilt &&
      this.sessionId === null &&
      this.session.partition === undefined &&
      !this.#variants
    );
  }

  get abortSignal(): AbortSignal | undefined {
    return this.isBackground ? undefined : this.server.behavior.getAbortSignal(this.args);
  }

  get observeLookup(): Requester['observeLookup'] {
    return this.explanation?.onRowLookup;
  }

  get observeStatement(): Requester['observeStatement'] {
    return this.explanation?.onStatement;
  }

  /**
   * Returns the context in which to execute a query, or undefined if only the server's executor can run it, as when
   * its variables are invalid. A plugin may execute an operation twice, so any later execution gets a copy.
   */
  prepareQuery(plan: OperationPlan, args: ExecutionArgs): ExecutionContext | undefined {
    const variables = getVariables(plan, args, this.cache.codec);
    const fieldPlans = variables && plan.getFieldPlanTree(variables.byName);
    if (!fieldPlans) return undefined;
    const context = this.plan ? this.#copy() : this;
    context.plan = plan;
    context.args = args;
    context.variables = variables;
    context.fieldPlans = fieldPlans;
    return context;
  }

  /** Returns this context if `session` is its own. Otherwise returns a copy for background work, with new loaders. */
  withSession(session: CacheSession): ExecutionContext {
    if (session === this.#session) return this;
    const background = this.#copy();
    background.#session = session;
    background.isBackground = true;
    background.explanation = undefined;
    background.loaders = new this.server.core.LoaderSet(
      (source) => new Loader(source, () => background, true),
    );
    return background;
  }

  /** From now on the loaders batch, but read the origin and memoize nothing. */
  bypassCache(): void {
    this.readsOrigin = true;
    this.#session = undefined;
    clearLoaders(this.loaders);
  }

  /** Calls one of the options' functions. What it reads is in the key, so no tracker needs to record it. */
  callOption<T>(option: (contextValue: Fields) => T): T {
    return this.callDirectly(() => runUntracked(() => option(this.contextValue)));
  }

  /** Calls a live resolver or an option. What it reads before it returns is not read on behalf of a batch. */
  callDirectly<T>(callback: () => T): T {
    this.#original.#directCallDepth++;
    try {
      return callback();
    } finally {
      this.#original.#directCallDepth--;
    }
  }

  /** Whether untracked code that reads the context now may be a batch that a tracked run is waiting for. */
  get mayBeInSharedBatch(): boolean {
    const original = this.#original;
    const groups = original.#turnGroups?.values();
    return original.#directCallDepth === 0 && (groups?.some(({ runningCount }) => runningCount > 0) ?? false);
  }

  /** Outside its group's turns, a run that reads the context may be leading a batch that other groups have joined. */
  reportReadToOtherGroups(reader: TurnGroup | undefined): void {
    if (reader?.isCurrent) return;
    for (const group of this.#original.#turnGroups?.values() ?? [])
      if (group !== reader) group.requestSpecificReadCount++;
  }

  readonly getTurnGroup = (variantKey: string): TurnGroup =>
    (this.#original.#turnGroups ??= new Map<string, TurnGroup>()).getOrInsertComputed(
      variantKey,
      () => new TurnGroup(),
    );

  /** Text that is equal for the requests that may share a field's entry. It is empty if all may. */
  getVariantKey({ policy, vary }: FieldPlan): string {
    let key = policy!.private ? PRIVATE_PREFIX + this.sessionId! : '';
    for (const name of vary) key += this.getVariant(name).key;
    return key;
  }

  getVariant(name: string): Variant {
    const { partition, vary } = this.server.options;
    return (this.#original.#variants ??= new Map<string, Variant>()).getOrInsertComputed(name, () =>
      this.callOption((value) => computeVariant(name, name === PARTITION ? partition! : vary![name]!, value)),
    );
  }

  readonly matchesReads = (reads: RequestReads): boolean =>
    reads.every(([name, fingerprint]) => {
      this.#fingerprints ??= new Map();
      return this.#fingerprints.getOrInsertComputed(name, () => this.getFingerprint(name)) === fingerprint;
    });

  /** Whether the values that a run has read are still the same. Another resolver may have changed them meanwhile. */
  areReadsCurrent(reads: RequestReads): boolean {
    return reads.every(([name, fingerprint]) => this.getFingerprint(name) === fingerprint);
  }

  /** Text that represents what a read would find now. Undefined if that cannot be compared. */
  getFingerprint(readName: string): string | undefined {
    if (readName === NEEDS_REQUEST) return '';
    const name = readName.slice(1);
    switch (readName[0]) {
      case READ_PREFIX.variable:
        return name === OPERATION_TEXT ? this.plan?.selection.hash : this.variables?.getFingerprint(name);
      case READ_PREFIX.variant:
        return computeHash(this.getVariant(name).key);
      case READ_PREFIX.stitching:
        return this.callOption(({ params, [OVERRIDE_LABELS as never]: labels }) =>
          computeFingerprint([labels, params && [(params as Fields).variables]], this.cache.codec),
        );
      case READ_PREFIX.service:
        return this.callOption((value) => `${this.server.options.services?.indexOf(value[name])}`);
      default:
        return this.callOption((value) => computeFingerprint(value[name], this.cache.codec));
    }
  }

  #copy(): ExecutionContext {
    const copy = new ExecutionContext(this.server, this.contextValue, this.startPosition, this.#purpose);
    copy.#original = this.#original;
    copy.#session = this.session;
    return Object.assign(copy, this, { matchesReads: copy.matchesReads, needsFallback: false });
  }
}
