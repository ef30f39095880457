import { isObject, type Fields } from '../../utils/objects.ts';

const TAG_PREFIX = 'Temporal.';

const DATE_UNITS = ['years', 'months', 'weeks', 'days'] as const;
const TIME_UNITS = ['hours', 'minutes', 'seconds', 'milliseconds', 'microseconds', 'nanoseconds'] as const;
const DURATION_UNITS = [...DATE_UNITS, ...TIME_UNITS];

type TemporalClass = (new (...args: unknown[]) => object) & { from(text: unknown): object };

/** True for a value of any `Temporal` class, including a polyfill's. */
export function isTemporal(value: unknown): boolean {
  return isObject(value) && getTag(value).startsWith(TAG_PREFIX);
}

/** False for a subclass or a polyfill, whose instances `TEMPORAL_CODEC` would decode to another class. */
export function isNativeTemporal(value: object): boolean {
  return isTemporal(value) && Object.getPrototypeOf(value) === getTemporalClass(getTag(value))?.prototype;
}

/** Encodes a value as its tag, followed by either its ISO text or its constructor's arguments. */
export const TEMPORAL_CODEC = {
  encode(value: { toString(): string }): unknown[] {
    const tag = getTag(value);
    // The text of a duration turns 1500 milliseconds into 1.5 seconds.
    if (value instanceof Temporal.Duration) return [tag, ...DURATION_UNITS.map((unit) => value[unit])];
    // The text has an offset, which an instance with other time zone data would reject.
    if (value instanceof Temporal.ZonedDateTime) {
      return [tag, String(value.epochNanoseconds), value.timeZoneId, value.calendarId];
    }
    return [tag, value.toString()];
  },
  decode([tag, ...args]: [string, ...unknown[]]): object {
    const Class = getTemporalClass(tag)!;
    if (Class === (Temporal.ZonedDateTime as unknown)) args[0] = BigInt(args[0] as string);
    return args.length === 1 ? Class.from(args[0]) : new Class(...args);
  },
};

function getTag(value: object): string {
  return String((value as { [Symbol.toStringTag]?: string })[Symbol.toStringTag]);
}

function getTemporalClass(tag: string): TemporalClass | undefined {
  return (Temporal as unknown as Fields)[tag.slice(TAG_PREFIX.length)] as TemporalClass | undefined;
}
