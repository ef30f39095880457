// The rules that rendered fields and field values share: whether a field may have an entry, what its key is made
// from, and what happens when it proves uncacheable.
import { isLeafType } from 'graphql';
import { computeHash, serializeCanonical } from '../../cache/codec/keys.ts';
import { EncodeFailure, type EncodedValue, type ValueCodec } from '../../cache/codec/value-codec.ts';
import { formatReason, type UncacheableReason } from '../../cache/read-through/uncacheable.ts';
import { TrackingContext } from '../../tracking/tracking-context.ts';
import { getCheckpoint } from '../../tracking/turns.ts';
import type { ExecutionContext } from '../executor/execution-context.ts';
import type { FieldPlan } from '../executor/operation-plan.ts';
import { computeFingerprint } from '../executor/variables.ts';
import type { Path } from '../schema/cache-control.ts';
import type { FieldPolicy } from '../schema/policies.ts';

/**
 * The length that the serialized parents of one batch may reach: a base, and an allowance for each parent. Parents that
 * all reference one large object would otherwise cost their number times its size.
 */
const MAX_BATCH_KEY_LENGTH = 500_000;
const MAX_KEY_LENGTH_PER_PARENT = 1000;

/** Why the hints alone make a field run for every request, if they do. */
export function getHintedLiveReason(
  context: ExecutionContext,
  { policy, hintedProperties }: FieldPlan,
): string | undefined {
  if (!policy) return undefined;
  if (policy.mode === 'live') return 'its ttl is 0';
  if (policy.private && context.sessionId === null) return 'it is PRIVATE, and this request has no session';
  if (policy.root && policy.mode === 'unhinted') return 'it has no ttl. Add @cacheControl(ttl: …)';
  const property = hintedProperties.find(({ mode }) => mode === 'live');
  return (
    property &&
    `${policy.coordinate} returns ${property.coordinate}, whose ttl is 0. Give that field a resolver to cache the rest`
  );
}

/** Why a field can have no entry of its own, according to its hints or to earlier runs. */
export function getLiveReason(context: ExecutionContext, fieldPlan: FieldPlan): string | undefined {
  const { policy } = fieldPlan;
  return (
    getHintedLiveReason(context, fieldPlan) ??
    (policy?.freshness && context.cache.profiles.getLiveReason(policy, policy.private))
  );
}

/** Explains a field that is about to run live, and counts it if it has a ttl. */
export function reportIfLive(context: ExecutionContext, fieldPlan: FieldPlan, paths: readonly Path[]): void {
  const { policy } = fieldPlan;
  const { cache, explanation } = context;
  if (!policy || !(explanation ?? policy.freshness)) return;
  const reason = getLiveReason(context, fieldPlan) ?? cache.profiles.getUnkeyedReason(policy);
  if (!reason) return;
  explanation?.addLiveField(paths, policy, reason);
  if (policy.freshness) cache.countLive({ kind: 'rendered', name: policy.coordinate }, paths.length);
}

/** Whether to look up the JSON of a field that has no parent, or whose parent is live. */
export function shouldRender(context: ExecutionContext, fieldPlan: FieldPlan): boolean {
  const { policy, resolver, type } = fieldPlan;
  if (!policy?.freshness) return false;
  if (!fieldPlan.parent && !policy.isReference) return getHintedLiveReason(context, fieldPlan) === undefined;
  const { profiles } = context.cache;
  // An entry for a property, or for each trivial resolver, would cost several times more than running it.
  const isTrivial =
    policy.hasDefaultTtl && !policy.isReference
      ? !profiles.has(policy, 'performsIo')
      : !resolver && isLeafType(type);
  if (isTrivial || getLiveReason(context, fieldPlan) !== undefined) return false;
  return (
    !profiles.has(policy, 'editsInputs') &&
    !profiles.has(policy, 'unkeyedParent') &&
    profiles.shouldLookUp(policy)
  );
}

/** The tracking context of a live field. It keeps the field's ttl for its SQL, and notes whether the field performs I/O. */
export class LiveFieldContext extends TrackingContext {
  override readonly sharesRows = true;
  readonly #policy: FieldPolicy | undefined;

  constructor(context: ExecutionContext, { policy }: FieldPlan) {
    super(context, policy?.freshness?.ttl);
    this.#policy = policy?.hasDefaultTtl ? policy : undefined;
  }

  override onLoadStart(): void {
    this.onServiceUse();
  }

  override onServiceUse(): void {
    if (this.#policy) this.requester.cache.profiles.record(this.#policy, 'performsIo');
  }

  /** An `async` resolver that awaits nothing settles within the current microtask checkpoint. */
  detectWait(results: Promise<unknown>): void {
    if (!this.#policy) return;
    const checkpoint = getCheckpoint();
    void results.then(() => checkpoint === getCheckpoint() || this.onServiceUse());
  }
}

/** Whether to cache a resolver's result: inside a render, or else under the server's executor. */
export function shouldUseFieldValues(
  context: ExecutionContext,
  fieldPlan: FieldPlan,
  location: 'server' | 'render' | 'renderWithCopies',
): boolean {
  const { policy, resolver, listDepth, nodes } = fieldPlan;
  if (!policy?.freshness || !resolver || getLiveReason(context, fieldPlan) !== undefined) return false;
  if (listDepth > 0 && nodes[0]!.directives?.some(({ name }) => name.value === 'stream')) return false;
  const { profiles } = context.cache;
  if (profiles.has(policy, 'unkeyed') || profiles.has(policy, 'editsInputs')) return false;
  const isUntracked = profiles.has(policy, 'untracked');
  const isUnclassified = !isUntracked && !profiles.has(policy, 'tracked');
  // A trivial resolver may compare its parent by identity, so an unclassified one is not given a copy in a render.
  // Rows save a tracked resolver's reads of the origin, and a render's JSON saves its computation.
  if (location !== 'server')
    return profiles.has(policy, 'expensive') || (isUnclassified && location === 'render');
  return isUnclassified || isUntracked || policy.mode === 'hinted';
}

/** The inputs of one call that are in its key, and their serialization. */
export interface KeyInput {
  readonly encoded: EncodedValue;
  readonly text: string;
}

export function encodeKeyInputs(codec: ValueCodec, inputs: readonly unknown[]): KeyInput[] | EncodeFailure {
  const keyInputs: KeyInput[] = [];
  let allowance = MAX_BATCH_KEY_LENGTH + inputs.length * MAX_KEY_LENGTH_PER_PARENT;
  for (const input of inputs) {
    const encoded = codec.encodeValue(input);
    if (encoded instanceof EncodeFailure) return encoded;
    const text = serializeCanonical(encoded);
    if ((allowance -= text.length) < 0) return new EncodeFailure('its parents are too large');
    keyInputs.push({ encoded, text });
  }
  return keyInputs;
}

/**
 * One key for each of `inputs`, from the field, its selection and the variables in that. Undefined if a variable cannot
 * be compared.
 */
export function createFieldKeys(
  context: ExecutionContext,
  kind: 'rendered' | 'value',
  fieldPlan: FieldPlan,
  inputs: readonly Pick<KeyInput, 'text'>[],
  getFingerprint = (name: string): string | undefined => context.variables.getFingerprint(name),
): string[] | undefined {
  const { selection, policy } = fieldPlan;
  const fingerprints = Array.from(selection.variables, getFingerprint);
  if (fingerprints.includes(undefined)) return undefined;
  const prefix = context.plan.schema.version + selection.hash + fingerprints.join();
  const variantKey = context.getVariantKey(fieldPlan);
  const { keys } = context.session;
  return inputs.map(({ text }) =>
    keys.getFieldKey(kind, policy!.coordinate, computeHash(prefix + text), variantKey),
  );
}

/**
 * Our executor calls a resolver for all its parents before it calls their children. The server's executor finishes one
 * parent at a time, so there a resolver can pass a value to its children through the context. Such an operation is
 * left to the server's executor.
 */
export function onContextWrite(context: ExecutionContext): void {
  context.needsFallback = context.plan.dependsOnFieldOrder = true;
}

/** Returns a function that calls `onContextWrite` if live code has since set a property of the context. */
export function watchForContextWrites(context: ExecutionContext): () => void {
  const { contextValue } = context;
  const { ignore } = context.server.options;
  const getValues = (): unknown[] =>
    ignore
      ? Object.keys(contextValue).flatMap((name) => (ignore.includes(name) ? [] : [contextValue[name]]))
      : Object.values(contextValue);
  const before = getValues();
  return () => {
    const after = getValues();
    if (after.length !== before.length || after.some((value, i) => !Object.is(value, before[i])))
      onContextWrite(context);
  };
}

/** Classifies a field that has proved uncacheable. Returns the reason's message. */
export function classifyUncacheable(
  context: ExecutionContext,
  policy: FieldPolicy,
  reason: UncacheableReason,
): string {
  const message = formatReason(policy.coordinate, reason);
  context.cache.profiles.recordUncacheable(policy, reason, message);
  return message;
}

/**
 * Detects a resolver that edits its parent or a variable. Other fields may read those, and would not see the edit on
 * a hit, or if the resolver had a copy. Returns a function that classifies the field and returns true if `getInputs`
 * now gives another result.
 */
export function watchForEdits(
  context: ExecutionContext,
  policy: FieldPolicy,
  getInputs: () => unknown,
): () => boolean {
  const before = computeFingerprint(getInputs(), context.cache.codec);
  return () => {
    const isEdited = before !== undefined && before !== computeFingerprint(getInputs(), context.cache.codec);
    if (isEdited) classifyUncacheable(context, policy, { code: 'edit' });
    return isEdited;
  };
}
