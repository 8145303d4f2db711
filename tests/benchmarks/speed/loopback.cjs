// Loaded before a peer that has no host flag: it then listens on loopback only, and can reach nothing else.
const net = require("node:net");

const { listen } = net.Server.prototype;
net.Server.prototype.listen = function (where, ...rest) {
  const callback = rest.find((argument) => typeof argument === "function");
  return listen.call(this, { port: Number(where.port ?? where), host: "127.0.0.1", backlog: 4096 }, callback);
};

const { connect } = net.Socket.prototype;
net.Socket.prototype.connect = function (...args) {
  const [options] = args.flat();
  if (options.host === "127.0.0.1") return connect.apply(this, args);
  process.nextTick(() => this.destroy(new Error("The benchmark allows only loopback")));
  return this;
};
