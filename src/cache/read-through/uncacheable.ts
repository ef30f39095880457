// Why a result is not cached, and how that is remembered: by a profile for a whole field or loader, or by a marker
// for one key.

/** This advice is also right for a guard, which then still runs for each request. */
const CACHE_BENEATH =
  'cache beneath it, with a loader or larder.remember, whatever is the same for all users';

/**
 * The message for each reason. `subject` is a field, a `load` or a `remember`, and only a field takes hints. No
 * message suggests `ignore`: the code may be a guard, which a hit would then skip.
 */
const MESSAGES = {
  context: (subject, detail, isField) =>
    `${subject} read ${detail}. ` +
    (isField
      ? `If a guard did, leave it so and ${CACHE_BENEATH}. If the result is specific to a user, hint it PRIVATE. `
      : 'Read that before the call, and make it part of the key. ') +
    'One object that serves every request, such as a database pool, goes in `services`',
  unhashable: (subject, detail) =>
    `${subject} read ${detail}, which cannot be compared between requests. If that is the viewer, make it a plain ` +
    `object or list its class in \`classes\`. Otherwise ${CACHE_BENEATH}`,
  copiedContext: (subject) =>
    `${subject} may read a copy of the context, where reads cannot be tracked. Use a loader`,
  contextWrite: (subject, detail, isField) =>
    `${subject} set ${detail}, which a hit would not do. ` +
    (isField ? `Leave it so, and ${CACHE_BENEATH}` : 'Do that outside the call'),
  store: (subject) =>
    `${subject} read an AsyncLocalStorage, which may hold the viewer. ` +
    "Exempt a read with `ignoreStore` only if no guard and no query depends on it, as with a logger's",
  identity: (subject, detail) =>
    `${subject} used ${detail} itself, and not only the value that entries vary by`,
  edit: (subject) => `${subject} edited its parent or a variable, which other fields may read. Edit a copy`,
  partition: (subject) =>
    `${subject} used one partition's loaders outside that partition. Give \`remember\` that \`partition\``,
  primed: (subject) => `${subject} read a value that was primed into a loader`,
  unencodableRow: (subject) =>
    `${subject} loaded a row that cannot be copied. List its class in \`classes\`, or load plain objects`,
  unencodable: (_, detail) => detail,
  libraryState: (subject, detail) =>
    `${subject} used the request state of ${detail}, which a live field may depend on. ` +
    `Leave it so, and ${CACHE_BENEATH}`,
  untracked: (subject) =>
    `${subject} used a service, or waited for something other than a loader. ` +
    'Give it a ttl, or `inheritMaxAge`, if its source changes only through mutations or may be that old',
  statement: (subject, detail) => `${subject} ran a statement that ${detail}`,
  maxAge: (subject) => `${subject} set a maxAge of 0`,
  privateHint: (subject) => `${subject} set a PRIVATE hint`,
} satisfies Record<string, (subject: string, detail: string, isField: boolean) => string>;

export interface UncacheableReason {
  readonly code: keyof typeof MESSAGES;
  /** What was read or written, such as `context.viewer`. */
  readonly detail?: string;
}

export function formatReason(subject: string, reason: UncacheableReason, isField = true): string {
  return MESSAGES[reason.code](subject, reason.detail ?? '', isField);
}

/** A PRIVATE entry belongs to one session, so it may be computed from that session's context. */
export function isAllowedInPrivateEntry({ code }: UncacheableReason): boolean {
  return code === 'context' || code === 'privateHint';
}

/** Whether the reason is something that the code read, and that work shared with other code may therefore have read. */
export function isRequestSpecificRead({ code }: UncacheableReason): boolean {
  return !['untracked', 'maxAge', 'privateHint', 'edit', 'libraryState', 'contextWrite'].includes(code);
}

export type Classification =
  /** Its result may be part of a PRIVATE entry only. */
  | 'requestSpecific'
  /** Its result may be part of no entry. */
  | 'uncacheable'
  /** It edits its parent or a variable, so it must run with its siblings, on the real objects. */
  | 'editsInputs'
  /** It awaits only loads, so a field value would save nothing. */
  | 'tracked'
  /** It uses a service, or awaits something other than a load. */
  | 'untracked'
  /** It is worth a field value even inside a render. */
  | 'expensive'
  /** It loads, runs SQL or awaits I/O, so under a default ttl it is worth rendering beneath a live parent. */
  | 'performsIo'
  /** It cannot have a field value, though it may be part of a render. */
  | 'unkeyed'
  /** It cannot be rendered beneath a live parent, because that parent cannot be encoded. */
  | 'unkeyedParent'
  /** It reads `info.path` or `info.rootValue`, which must then be in its key. */
  | 'readsPath';

/** A classification expires, so that a field or a loader whose behaviour has changed is observed again. */
const CLASSIFICATION_TTL_MS = 600_000;

/** After this many consecutive lookups without a hit, a field is looked up only once in `SAMPLING_INTERVAL` times. */
const MAX_CONSECUTIVE_MISSES = 1000;
const SAMPLING_INTERVAL = 16;

/** The classifications that earlier runs have given to each field and loader. */
export class Profiles {
  readonly #getTime: () => number;
  readonly #profiles = new WeakMap<object, Map<Classification, { message: string; expiresAt: number }>>();
  readonly #consecutiveMisses = new WeakMap<object, number>();

  constructor(getTime: () => number) {
    this.#getTime = getTime;
  }

  record(subject: object, classification: Classification, message = ''): void {
    const expiresAt = this.#getTime() + CLASSIFICATION_TTL_MS;
    this.#profiles.getOrInsertComputed(subject, () => new Map()).set(classification, { message, expiresAt });
  }

  recordUncacheable(subject: object, reason: UncacheableReason, message: string): void {
    if (reason.code === 'edit') this.record(subject, 'editsInputs', message);
    else this.record(subject, isAllowedInPrivateEntry(reason) ? 'requestSpecific' : 'uncacheable', message);
  }

  has(subject: object, classification: Classification): boolean {
    return this.#getMessage(subject, classification) !== undefined;
  }

  /** Why `subject` must be excluded from an entry, if an earlier run has shown that it must. */
  getLiveReason(subject: object, isPrivateEntry: boolean): string | undefined {
    const reason = this.#getMessage(subject, 'uncacheable');
    return isPrivateEntry ? reason : (reason ?? this.#getMessage(subject, 'requestSpecific'));
  }

  /** Why `subject` is not looked up beneath a live parent, if it is not. */
  getUnkeyedReason(subject: object): string | undefined {
    const neverRepeats = (this.#consecutiveMisses.get(subject) ?? 0) > MAX_CONSECUTIVE_MISSES;
    return (
      this.#getMessage(subject, 'unkeyedParent') ??
      (neverRepeats ? 'its parents never repeat. Remove what differs for each request from them' : undefined)
    );
  }

  /** False for most lookups of a field whose keys never repeat, as when its parent holds a timestamp. */
  shouldLookUp(subject: object): boolean {
    const missCount = this.#consecutiveMisses.get(subject) ?? 0;
    if (missCount < MAX_CONSECUTIVE_MISSES) return true;
    // The count advances at once, or every call would be a sample until that sample's lookup has finished.
    this.recordLookup(subject, false);
    return missCount % SAMPLING_INTERVAL === 0;
  }

  recordLookup(subject: object, hasHit: boolean): void {
    this.#consecutiveMisses.set(subject, hasHit ? 0 : (this.#consecutiveMisses.get(subject) ?? 0) + 1);
  }

  #getMessage(subject: object, classification: Classification): string | undefined {
    const recorded = this.#profiles.get(subject)?.get(classification);
    return recorded && this.#getTime() < recorded.expiresAt ? recorded.message : undefined;
  }
}
