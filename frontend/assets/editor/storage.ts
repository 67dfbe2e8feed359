// Drafts live in IndexedDB: a few long prompts would fill localStorage.
function result<T>(request: IDBRequest<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

async function connect(): Promise<IDBDatabase> {
  const request = indexedDB.open("ondol", 1);
  request.onupgradeneeded = () => request.result.createObjectStore("drafts");
  return result(request);
}

const database = await connect().catch(() => undefined);
const reading = () => database?.transaction("drafts").objectStore("drafts");

export async function recall<T>(key: string): Promise<T | undefined> {
  const store = reading();
  return store && result<T>(store.get(key)).catch(() => undefined);
}

export async function keysUnder(prefix: string): Promise<string[]> {
  const store = reading();
  return store ? (await result(store.getAllKeys(IDBKeyRange.bound(prefix, `${prefix}\uffff`)))).map(String) : [];
}

/** Stores `value`, or forgets the key without one. It starts at once, so it can run as the page closes. */
export function keep(key: string, value?: unknown): Promise<void> {
  return new Promise((resolve, reject) => {
    if (!database) return reject(new Error("This browser has no storage."));
    const transaction = database.transaction("drafts", "readwrite");
    const store = transaction.objectStore("drafts");
    if (value === undefined) store.delete(key);
    else store.put(value, key);
    transaction.oncomplete = () => resolve();
    transaction.onabort = () => reject(transaction.error);
    transaction.commit();
  });
}
