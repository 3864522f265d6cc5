// Copies the libraries' released files from node_modules to assets/third_party.
// With --check it only fails if they differ.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname } from "node:path";

const libraries = {
	"@dagrejs/dagre": ["dist/dagre.min.js", "dist/dagre.min.js.LEGAL.txt"],
	"d3-dispatch": ["dist/d3-dispatch.min.js"],
	"d3-force": ["dist/d3-force.min.js"],
	"d3-quadtree": ["dist/d3-quadtree.min.js"],
	"d3-timer": ["dist/d3-timer.min.js"],
	uplot: ["dist/uPlot.iife.min.js", "dist/uPlot.min.css"],
};

function place(name, content) {
	const path = `assets/third_party/${name}`;
	if (!process.argv.includes("--check")) {
		mkdirSync(dirname(path), { recursive: true });
		writeFileSync(path, content);
	} else if (!readFileSync(path).equals(Buffer.from(content))) {
		throw new Error(`${path} is not as package.json pins it; run "npm run vendor"`);
	}
}

let index = "Vendored: other authors' released files, unchanged. `npm run vendor` writes this folder.\n\n";
for (const [library, files] of Object.entries(libraries)) {
	for (const file of [...files, "LICENSE"]) {
		place(`${basename(library)}/${basename(file)}`, readFileSync(`node_modules/${library}/${file}`));
	}
	const { version, license } = JSON.parse(readFileSync(`node_modules/${library}/package.json`, "utf8"));
	index += `${library} ${version} (${license})\n`;
}
place("README.txt", index);
