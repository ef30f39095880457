interface Stoppable {
  stop(): Promise<void>;
}

export type RegisterResource = <Resource extends Stoppable>(resource: Resource) => Resource;

/** Runs `callback`, then stops the resources that it passed to `register`, in reverse order. */
export async function withResources<Result>(
  callback: (register: RegisterResource) => Promise<Result>,
): Promise<Result> {
  const resources: Stoppable[] = [];
  try {
    return await callback((resource) => {
      resources.unshift(resource);
      return resource;
    });
  } finally {
    for (const resource of resources) await resource.stop();
  }
}
