import java.net.InetSocketAddress;
import java.net.URI;
import java.nio.file.Files;
import java.sql.DriverManager;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.TSetIpAddressProcessor;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/**
 * Hive's metastore on a loopback port. Its own launcher can only listen on every interface.
 *
 * <p>The arguments are the port, the major version and, for version 4, the script of its schema. The versions differ in
 * the names of their classes, hence the reflection.
 */
public class Metastore {
  static final String HIVE = "org.apache.hadoop.hive.";
  static final String DATABASE = "jdbc:derby:memory:metastore;create=true";

  public static void main(String[] arguments) throws Exception {
    Thread.currentThread().setContextClassLoader(Metastore.class.getClassLoader());
    var version = arguments[1];
    var settings = (Configuration) (version.equals("2")
        ? Class.forName(HIVE + "conf.HiveConf").getConstructor().newInstance()
        : call("metastore.conf.MetastoreConf", "newMetastoreConf"));
    settings.set("javax.jdo.option.ConnectionURL", DATABASE);
    settings.set("datanucleus.connectionPoolingType", "HikariCP");
    settings.set("hive.metastore.schema.verification", "false");
    settings.set("hive.metastore.warehouse.dir", "s3://unused/warehouse");
    settings.set("hive.warehouse.subdir.inherit.perms", "false");
    settings.set("hive.hmshandler.retry.interval", "10ms");
    // The usual ones need the rest of Hive.
    settings.set("metastore.expression.proxy", HIVE + "metastore.DefaultPartitionExpressionProxy");
    settings.set("metastore.task.threads.always", HIVE + "metastore.events.EventCleanerTask");
    settings.set("fs.s3.impl", EmptyFolders.class.getName());
    settings.set("fs.s3.impl.disable.cache", "true");

    Object handler;
    if (version.equals("4")) {
      try (var database = DriverManager.getConnection(DATABASE)) {
        var script = Files.readString(java.nio.file.Path.of(arguments[2])).replaceAll("(?m)--.*$", "");
        for (var statement : script.split(";")) {
          if (!statement.isBlank()) database.createStatement().execute(statement);
        }
      }
      var plain = Class.forName(HIVE + "metastore.HMSHandler").getConstructor(String.class, Configuration.class);
      handler = call("metastore.HMSHandlerProxyFactory", "getProxy", settings, plain.newInstance("test", settings), false);
    } else {
      settings.set("datanucleus.schema.autoCreateAll", "true");
      call("metastore.txn.TxnDbUtil", "prepDb", settings);
      var plain = Class.forName(HIVE + "metastore.HiveMetaStore$HMSHandler")
          .getConstructor(String.class, settings.getClass(), boolean.class);
      handler = call("metastore.RetryingHMSHandler", "getProxy", settings, plain.newInstance("test", settings, false), false);
    }
    var socket = new TServerSocket(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])));
    var processor = new TSetIpAddressProcessor<>((IHMSHandler) handler);
    new TThreadPoolServer(new TThreadPoolServer.Args(socket).processor(processor)).serve();
  }

  static Object call(String type, String name, Object... arguments) throws Exception {
    for (var method : Class.forName(HIVE + type).getMethods()) {
      if (method.getName().equals(name) && method.getParameterCount() == arguments.length) {
        return method.invoke(null, arguments);
      }
    }
    throw new NoSuchMethodException(name);
  }

  /** The metastore only wants each location to be a folder, so it needs no S3 client. */
  public static class EmptyFolders extends RawLocalFileSystem {
    private URI bucket;

    @Override
    public void initialize(URI location, Configuration settings) {
      bucket = location.resolve("/");
      setConf(settings);
    }

    @Override
    public URI getUri() {
      // The superclass asks while it is constructed.
      return bucket == null ? super.getUri() : bucket;
    }

    @Override
    protected void checkPath(Path path) {}

    @Override
    public boolean mkdirs(Path path, FsPermission permission) {
      return true;
    }

    @Override
    public boolean mkdirs(Path path) {
      return true;
    }

    @Override
    public boolean delete(Path path, boolean recursive) {
      return true;
    }

    @Override
    public FileStatus getFileStatus(Path path) {
      return new FileStatus(0, true, 1, 0, 0, path);
    }

    @Override
    public FileStatus[] listStatus(Path path) {
      return new FileStatus[0];
    }
  }
}
