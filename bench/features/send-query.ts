interface Server {
  fetch(url: string, init: RequestInit): Response | Promise<Response>;
}

/** Sends `query` to a server in this process, without a socket. */
export async function sendQuery(server: Server, query: string): Promise<void> {
  const response = await server.fetch('http://localhost/graphql', {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ query }),
  });
  const text = await response.text();
  if (!text.startsWith('{"data":{')) throw new Error(`The response to ${query} has no data: ${text}`);
}
