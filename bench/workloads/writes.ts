import { encodeRequest } from '../load/request.ts';
import { PAGE_COUNT, createIdRange } from './dataset.ts';
import { createSeededRandom, createZipfSampler } from './random.ts';
import type { Exchange, ServerWorkload, Traffic, Write } from './types.ts';

interface Page {
  rowIds: number[];
  /** Replaced at each acknowledged write by a read that checks for it. */
  read: Exchange;
  writeCount: number;
}

// Written values only increase, above any seeded one and across all contenders, since they share a database.
// So a value below an acknowledged one is stale, whichever contender wrote last.
let lastValue = 100_000;

/**
 * Popular pages, with the fraction `writeRatio` of the requests changing a row on one. Each read is checked for the last
 * write acknowledged on its page before it was sent, so the count of stale reads is a lower bound.
 */
export function createMixedWorkload(
  query: string,
  write: Write,
  writeRatio: number,
): Pick<ServerWorkload, 'createTraffic' | 'writtenField'> {
  return { createTraffic: () => createMixedTraffic(query, write, writeRatio), writtenField: write.field };
}

function createMixedTraffic(
  query: string,
  { mutation, field, getRowIds }: Write,
  writeRatio: number,
): Traffic {
  const pages = createIdRange(PAGE_COUNT).map((id): Page => ({
    rowIds: getRowIds(id),
    read: { request: encodeRequest(query, { id }) },
    writeCount: 0,
  }));
  const samplePage = createZipfSampler(PAGE_COUNT);
  const random = createSeededRandom(161_803);
  const pendingWriteIds = new Set<number>();

  function createWrite(page: Page): Exchange {
    // Two writes to one row could commit in either order, and the lower value would look stale.
    let id: number;
    do id = page.rowIds[page.writeCount++ % page.rowIds.length]!;
    while (pendingWriteIds.has(id));
    pendingWriteIds.add(id);

    const value = ++lastValue;
    const marker = Buffer.from(`"id":"${id}","${field}":`);
    return {
      request: encodeRequest(mutation, { id, [field]: value }),
      acknowledge(body) {
        if (parseNumberAfter(marker, body) !== value)
          throw new Error(`A write was not applied: ${body.toString()}`);
        pendingWriteIds.delete(id);
        page.read = {
          request: page.read.request,
          isStale: (response) => parseNumberAfter(marker, response) < value,
        };
      },
    };
  }

  return {
    warmupRequests: pages.map((page) => page.read.request),
    next() {
      const page = pages[samplePage()]!;
      return random() < writeRatio ? createWrite(page) : page.read;
    },
  };
}

function parseNumberAfter(marker: Buffer, body: Buffer): number {
  const markerIndex = body.indexOf(marker);
  if (markerIndex < 0)
    throw new Error(`No ${marker.toString()} in the response: ${body.toString('utf8', 0, 500)}`);
  const start = markerIndex + marker.length;
  return parseInt(body.toString('latin1', start, start + 10), 10);
}
