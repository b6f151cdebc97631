import com.linecorp.armeria.server.Server;
import com.linecorp.armeria.server.ServerPort;
import io.unitycatalog.server.UnityCatalogServer;
import java.lang.reflect.Field;
import java.net.InetSocketAddress;

/** Unity Catalog on the given loopback port. It has no setting for the address, so that is changed before it starts. */
public class Unity {
  public static void main(String[] arguments) throws Exception {
    var unity = UnityCatalogServer.builder().port(Integer.parseInt(arguments[0])).build();
    var server = (Server) field(UnityCatalogServer.class, "server").get(unity);
    for (var port : server.config().ports()) {
      field(ServerPort.class, "localAddress").set(port, new InetSocketAddress("127.0.0.1", port.localAddress().getPort()));
    }
    unity.start();
    Thread.currentThread().join();
  }

  static Field field(Class<?> type, String name) throws Exception {
    var field = type.getDeclaredField(name);
    field.setAccessible(true);
    return field;
  }
}
