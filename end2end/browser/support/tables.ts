// Looks at a table's files, and edits them as no well-behaved writer would.
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import path from "node:path";

/** Every file below a folder, with its size. */
export function filesIn(folder: string): Map<string, number> {
  const paths = readdirSync(folder, { recursive: true, encoding: "utf8" }).map((name) => path.join(folder, name));
  return new Map(paths.filter((file) => statSync(file).isFile()).map((file) => [file, statSync(file).size]));
}

/** Replaces text in all of a table's metadata files. Parsing them would round their 64-bit ids. */
export function replaceInMetadata(table: string, replacements: [string | RegExp, string][]): void {
  const files = [...filesIn(table).keys()].filter((file) => file.endsWith(".metadata.json"));
  for (const [from, to] of replacements) {
    const changed = files.filter((file) => {
      const before = readFileSync(file, "utf8");
      const after = before.replaceAll(from, () => to);
      writeFileSync(file, after);
      return after !== before;
    });
    if (changed.length === 0) throw new Error(`No metadata file of ${table} holds ${String(from)}.`);
  }
}

/** A Delta table without a key, of which each version is the one Parquet file that its function writes. */
export function writeDeltaVersions(
  table: string,
  columns: Record<string, string>,
  versions: ((file: string) => number)[],
): void {
  mkdirSync(path.join(table, "_delta_log"), { recursive: true });
  const fields = Object.entries(columns).map(([name, type]) => ({ name, type, nullable: true, metadata: {} }));
  const schemaString = JSON.stringify({ type: "struct", fields });
  const format = { provider: "parquet", options: {} };
  const definition = [
    { protocol: { minReaderVersion: 1, minWriterVersion: 2 } },
    { metaData: { id: crypto.randomUUID(), format, schemaString, partitionColumns: [], configuration: {} } },
  ];
  versions.forEach((write, version) => {
    const [name, now] = [`part-${version}.parquet`, Date.now()];
    const stats = JSON.stringify({ numRecords: write(path.join(table, name)) });
    const size = statSync(path.join(table, name)).size;
    const removal = { remove: { path: `part-${version - 1}.parquet`, deletionTimestamp: now, dataChange: true } };
    const actions = [
      { commitInfo: { timestamp: now, operation: version === 0 ? "WRITE" : "MERGE" } },
      ...(version === 0 ? definition : [removal]),
      { add: { path: name, partitionValues: {}, size, modificationTime: now, dataChange: true, stats } },
    ];
    const commit = path.join(table, "_delta_log", `${String(version).padStart(20, "0")}.json`);
    writeFileSync(commit, actions.map((action) => `${JSON.stringify(action)}\n`).join(""));
  });
}
