// Runs the binary under test: as a server, and as a command line that checks what the pages did.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

export interface Server {
  /** The address that Lakeward printed: the sign-in link, unless the server is open. */
  link: string;
  origin: string;
  /** What it has logged so far. */
  log(): string;
  /** Sends SIGTERM and returns the exit code. */
  stop(): Promise<number | null>;
}

export interface Summary {
  current: string;
  rows: number;
  data_files: number;
  delete_files: number;
  snapshots: number;
  metadata_file: string;
  refs: { name: string; snapshot: string }[];
}

export interface Commit {
  id: string;
  parent: string | null;
  standing: string;
  flags: { kind: string; acknowledged: { reason: string } | null }[];
}

export interface Partition {
  label: string;
  data_files: number;
  files_saved: number;
}

function binary(): string {
  const file = process.env.LAKEWARD_BIN;
  if (!file) throw new Error("Set LAKEWARD_BIN to the lakeward binary, or run scripts/test browser.");
  return file;
}

export class Lakeward {
  /** Added to the environment of the servers that it starts. */
  readonly environment: Record<string, string> = {};

  constructor(readonly state: string) {}

  /** Starts `serve` or `demo` on a free loopback port. */
  async start(...args: string[]): Promise<Server> {
    const child = spawn(binary(), ["--json", "--state", this.state, ...args, "--listen", "127.0.0.1:0"], {
      env: { ...process.env, ...this.environment },
    });
    let log = "";
    child.stderr.on("data", (chunk) => (log += String(chunk)));
    const closed = once(child, "close");
    for await (const line of createInterface(child.stdout)) {
      const link = (JSON.parse(line) as { url?: string }).url;
      if (!link) throw new Error(`lakeward did not start: ${line}`);
      const stop = async (): Promise<number | null> => {
        child.kill("SIGTERM");
        await closed;
        return child.exitCode;
      };
      return { link, origin: new URL(link).origin, log: () => log, stop };
    }
    await closed;
    throw new Error(`lakeward ended without an address: ${log}`);
  }

  run<T>(...args: string[]): T {
    const output = execFileSync(binary(), ["--json", "--state", this.state, ...args], {
      maxBuffer: 1 << 28,
      stdio: "pipe",
    });
    return JSON.parse(output.toString()) as T;
  }

  /** Returns the secret. */
  token(name: string, grants: string): string {
    return this.run<{ secret: string }>("token", "issue", name, "--grant", grants).secret;
  }

  /** So that no clean-up keeps the way back from a suspicious change. */
  acknowledgeAll(table: string): void {
    const { findings } = this.run<{ findings: { history_key: string | null }[] }>("show", table);
    for (const key of new Set(findings.flatMap((finding) => finding.history_key ?? []))) {
      this.run("acknowledge", table, key, "--reason", "Planned");
    }
  }

  show(table: string, at?: string): Summary {
    return this.run("show", table, ...(at ? ["--at", at] : []));
  }

  /** Newest first. */
  commits(table: string): Commit[] {
    const { entries } = this.run<{ entries: { commit?: Commit }[] }>("history", table);
    return entries.flatMap((entry) => entry.commit ?? []);
  }

  /** The commit on main that lost rows, and the snapshot before it. */
  badCommit(table: string): { id: string; parent: string } {
    const isBad = (commit: Commit): boolean => commit.flags.some((flag) => flag.kind === "row_loss");
    const bad = this.commits(table).find((commit) => commit.standing === "main" && isBad(commit));
    if (!bad?.parent) throw new Error(`${table} has no flagged commit with a parent.`);
    return { id: bad.id, parent: bad.parent };
  }

  /** The newest commit with any flag, and the snapshot before it. */
  flaggedCommit(table: string): { id: string; parent: string } {
    const flagged = this.commits(table).find((commit) => commit.flags.length > 0);
    if (!flagged?.parent) throw new Error(`${table} has no flagged commit with a parent.`);
    return { id: flagged.id, parent: flagged.parent };
  }

  /** All rows that `scan` gives with these options, in its order. */
  rows(table: string, ...options: string[]): string[][] {
    return this.run<{ rows: string[][] }>("scan", table, "--limit", "10000000", ...options).rows;
  }

  partitions(table: string): Partition[] {
    return this.run<{ partitions: Partition[] }>("partitions", table).partitions;
  }
}
