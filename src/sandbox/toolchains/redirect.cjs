// Makes Node read wardsh's cleaned copy in place of a closed settings file. `copies` maps real paths to copies.
const fs = require("fs");

function copyOf(file) {
  try {
    return (/\/\.(npm|yarn)rc(\.yml)?$/.test(file) && copies[fs.realpathSync(file)]) || file;
  } catch {
    return file;
  }
}

for (const [api, name] of [[fs, "readFile"], [fs, "readFileSync"], [fs.promises, "readFile"]]) {
  const read = api[name];
  api[name] = (file, ...rest) => read(copyOf(file), ...rest);
}
