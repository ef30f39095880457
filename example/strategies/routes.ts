import type { Plugin } from 'graphql-yoga';
import type { Shop } from '../shop.ts';
import type { FullLarder } from './larder.ts';

export const REPORT_PATH = '/prices.json';
export const SALE_PATH = '/sale';

/** Two routes outside GraphQL: a report that is cached until the database changes, and a write. */
export function useRoutes(shop: Shop, larder: FullLarder): Plugin {
  function handleRoute(method: string, path: string): Promise<unknown> | undefined {
    if (path === REPORT_PATH) return larder.remember('prices', { ttl: 300 }, () => shop.getPriceReport());
    // No invalidation call is needed, because the database is watched.
    if (path === SALE_PATH && method === 'POST') return shop.startSale();
    return undefined;
  }
  return {
    onRequest: (event) =>
      handleRoute(event.request.method, event.url.pathname)?.then((body) =>
        event.endResponse(event.fetchAPI.Response.json(body)),
      ),
  };
}
