// Node's own clients ignore the proxy variables in most versions, so each connection is sent to the proxy here.
const net = require("net");
const tls = require("tls");

const proxy = new URL(process.env.HTTPS_PROXY);
const connect = net.connect;
const connectSecurely = tls.connect;

function tunnel(options) {
  const host = options.host || "localhost";
  const isProxy = host === proxy.hostname && String(options.port) === proxy.port;
  if (options.socket || !options.port || isProxy) return null;
  const socket = connect({ host: proxy.hostname, port: proxy.port, allowHalfOpen: options.allowHalfOpen });
  socket.write(`RELAY ${net.isIPv6(host) ? `[${host}]` : host}:${options.port} HTTP/1.1\r\n\r\n`);
  return socket;
}

function parse(given) {
  const options = Object.assign({}, ...given.filter((item) => typeof item === "object"));
  if (typeof given[0] !== "object" && Number(given[0]) > 0) options.port = given[0];
  if (typeof given[1] === "string") options.host = given[1];
  return [options, given.find((item) => typeof item === "function")];
}

net.connect = net.createConnection = (...given) => {
  const [options, connected] = parse(given);
  const socket = tunnel(options);
  if (socket && connected) socket.once("connect", connected);
  return socket || connect(...given);
};

tls.connect = (...given) => {
  const [options, connected] = parse(given);
  const socket = tunnel(options);
  return socket ? connectSecurely({ ...options, socket }, connected) : connectSecurely(...given);
};
