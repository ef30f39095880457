import { SpanStatusCode, trace } from '@opentelemetry/api';
import type { Attributes, Tracer, TracerProvider } from '@opentelemetry/api';
import type { EngineEvent, EntrySubject } from '../cache/invalidation/events.ts';
import type { Larder } from '../larder/larder.ts';
import { validateOptionNames } from '../utils/validation.ts';

export interface TracingOptions {
  /** Defaults to the global provider, even if it is registered later. */
  readonly tracerProvider?: TracerProvider;
}

interface SpanDetails {
  readonly attributes?: Attributes;
  readonly failed?: boolean;
  /** The work outlives the request that triggered it, so it gets its own trace, linked to that request. */
  readonly background?: boolean;
}

/** Reports a larder's work as OpenTelemetry spans. Returns a function that stops it. */
export function registerTracing(larder: Pick<Larder, 'on'>, options: TracingOptions = {}): () => void {
  validateOptionNames('registerTracing', options, ['tracerProvider']);
  const tracer = (options.tracerProvider ?? trace).getTracer('graphql-larder');
  return larder.on((event) => traceEvent(tracer, event));
}

/**
 * The cache emits these events in the caller's async context, so the active span is that request's. A read
 * barrier gets no span: many requests share one, and its duration is part of each request's first read.
 */
function traceEvent(tracer: Tracer, event: EngineEvent): void {
  switch (event.type) {
    case 'read':
      recordSpan(tracer, event, {
        attributes: { 'larder.keys': event.keys, 'larder.hit': event.hit, 'larder.live': event.live },
      });
      break;
    case 'origin':
      recordSpan(tracer, event, {
        attributes: { 'larder.keys': event.keys, 'larder.purpose': event.purpose },
        failed: event.failed,
        background: event.purpose !== 'request',
      });
      break;
    case 'wait':
      recordSpan(tracer, event, {});
      break;
    case 'uncached':
      trace
        .getActiveSpan()
        ?.addEvent('larder.uncached', { ...getSubjectAttributes(event), 'larder.reason': event.reason });
      break;
    default:
  }
}

/** An event is emitted when its work has ended, so the span's start time is backdated. */
function recordSpan(
  tracer: Tracer,
  event: EntrySubject & { type: string; ms: number },
  details: SpanDetails,
): void {
  const now = performance.now();
  const requestSpan = details.background ? trace.getActiveSpan() : undefined;
  const span = tracer.startSpan(`larder.${event.type} ${event.name}`, {
    startTime: now - event.ms,
    attributes: { ...getSubjectAttributes(event), ...details.attributes },
    root: details.background,
    links: requestSpan && [{ context: requestSpan.spanContext() }],
  });
  if (details.failed) span.setStatus({ code: SpanStatusCode.ERROR });
  span.end(now);
}

function getSubjectAttributes({ kind, name }: EntrySubject): Attributes {
  return { 'larder.kind': kind, 'larder.name': name };
}
