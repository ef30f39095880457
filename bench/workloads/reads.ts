import { COPY_STRIDE } from '../apps/copies.ts';
import { encodeRequest, createRequestEncoder } from '../load/request.ts';
import { PAGE_COUNT, createIdRange, USER_COUNT } from './dataset.ts';
import { type IndexSampler, createUniformSampler, createZipfSampler } from './random.ts';
import type { PersonalPage, Traffic } from './types.ts';

/** A fixed set of requests, all warm. */
export function createRepeatedTraffic(
  requests: Buffer[],
  createSampler: (count: number) => IndexSampler,
): Traffic {
  const exchanges = requests.map((request) => ({ request }));
  const sampleIndex = createSampler(requests.length);
  return { warmupRequests: requests, next: () => exchanges[sampleIndex()]! };
}

/** One query for each id from 1 to `count`, the low ids most often. */
export function createZipfTraffic(query: string, count = PAGE_COUNT): Traffic {
  return createRepeatedTraffic(
    createIdRange(count).map((id) => encodeRequest(query, { id })),
    createZipfSampler,
  );
}

/**
 * Any user on a popular page. Every page and every user has been requested before the timing starts, but not every
 * pair of them: there are 200,000 of them.
 */
export function createPersonalTraffic({ query, warmupQuery }: PersonalPage): Traffic {
  const pages = createIdRange(PAGE_COUNT).map((id) => createRequestEncoder(query, { id }));
  const samplePage = createZipfSampler(PAGE_COUNT);
  const sampleUser = createUniformSampler(USER_COUNT);
  return {
    warmupRequests: [
      ...pages.map((encode, index) => encode(index + 1)),
      ...(warmupQuery ? createIdRange(USER_COUNT).map((user) => encodeRequest(warmupQuery, {}, user)) : []),
    ],
    next: () => ({ request: pages[samplePage()]!(sampleUser() + 1) }),
  };
}

/** Each request is for a page of a new copy of the app's data. */
export function createColdTraffic(query: string): Traffic {
  let copy = 0;
  return {
    warmupRequests: [],
    next() {
      copy++;
      return { request: encodeRequest(query, { id: copy * COPY_STRIDE + (copy % PAGE_COUNT) + 1 }) };
    },
  };
}
