/** Prerenders and unsent usage on disk, so that a process can start and end during an outage. */

import type { Warn } from "./runtime.js";

/** What is used of `node:fs/promises`. The package builds without Node's types. */
interface Files {
  mkdir(path: string, options: { recursive: true; mode: number }): Promise<unknown>;
  readdir(path: string): Promise<string[]>;
  readFile(path: string, encoding: "utf8"): Promise<string>;
  writeFile(path: string, text: string, options: { mode: number; flush: true }): Promise<void>;
  rename(from: string, to: string): Promise<void>;
  rm(path: string, options: { force: true; recursive?: true }): Promise<void>;
}

// In a variable, so that bundlers for other runtimes do not look for it.
const FILES = "node:fs/promises";
const USAGE = ".usage";

/** Each server and key has a subfolder that only its owner can read. A fault here never fails a render. */
export class Folder {
  readonly #root: string;
  readonly #owner: string;
  #turn: Promise<unknown> = Promise.resolve();

  constructor(
    root: string,
    url: string,
    apiKey: string,
    private readonly warn: Warn,
  ) {
    this.#root = root;
    this.#owner = JSON.stringify([url, apiKey]);
  }

  /** Undefined if there is none, or it is damaged. */
  read(key: string): Promise<any> {
    return this.#use(async (files, path) => load(files, await fileOf(path, key)));
  }

  async write(key: string, answer: object): Promise<void> {
    const isStored = await this.#use(async (files, path) =>
      store(files, path, await fileOf(path, key), answer),
    );
    if (!isStored) await this.remove(key); // The older copy may be of a version that was rolled back.
  }

  async remove(key: string): Promise<void> {
    await this.#use(async (files, path) => files.rm(await fileOf(path, key), { force: true }));
  }

  async clear(): Promise<void> {
    await this.#use((files, path) => files.rm(path, { force: true, recursive: true }));
  }

  async leaveEvents(batch: object[]): Promise<boolean> {
    const name = crypto.randomUUID() + USAGE;
    return Boolean(await this.#use((files, path) => store(files, path, `${path}/${name}`, batch)));
  }

  /** Each batch is deleted when the next is asked for. Two processes may get the same one. */
  async *leftEvents(): AsyncGenerator<any[]> {
    const names = (await this.#use((files, path) => files.readdir(path))) ?? [];
    for (const name of names.filter((each) => each.endsWith(USAGE))) {
      const batch = await this.#use((files, path) => load(files, `${path}/${name}`));
      if (!Array.isArray(batch)) continue;
      yield batch;
      await this.#use((files, path) => files.rm(`${path}/${name}`, { force: true }));
    }
  }

  /** In turn, so that a write cannot land after the removal that followed it. */
  #use<Result>(work: (files: Files, path: string) => Promise<Result>): Promise<Result | undefined> {
    const result = this.#turn.then(async () => {
      try {
        const files: Files = await import(/* webpackIgnore: true */ /* @vite-ignore */ FILES);
        return await work(files, `${this.#root}/${await digest(this.#owner)}`);
      } catch (error) {
        const { code, name } = error as Error & { code?: string };
        if (code !== "ENOENT") this.warn("the cache folder cannot be used.", `It raised ${code ?? name}.`);
        return undefined;
      }
    });
    this.#turn = result;
    return result;
  }
}

async function load(files: Files, file: string): Promise<any> {
  return JSON.parse(await files.readFile(file, "utf8"));
}

/** Readers see all of it or none. */
async function store(files: Files, path: string, file: string, content: object): Promise<true> {
  const draft = `${path}/${crypto.randomUUID()}.tmp`;
  await files.mkdir(path, { recursive: true, mode: 0o700 });
  try {
    await files.writeFile(draft, JSON.stringify(content), { mode: 0o600, flush: true });
    await files.rename(draft, file);
  } finally {
    await files.rm(draft, { force: true });
  }
  return true;
}

async function fileOf(path: string, key: string): Promise<string> {
  return `${path}/${await digest(key)}.json`;
}

async function digest(text: string): Promise<string> {
  const bytes = new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(text)), 0, 16);
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
